// Keeps what the feed has said, and shows the view that the URL's fragment names: #mode or #mode/thread.

import { follow, session } from "./api.js";
import { focusComposer, showComposer, startComposer } from "./composer.js";
import { clearOutcome, showDirect, startDirect } from "./direct.js";
import { startDividers } from "./dividers.js";
import { $ } from "./dom.js";
import { rescueDrafts } from "./drafts.js";
import { showAgent, showConnection, startHeader } from "./header.js";
import { keep, project, recall } from "./kept.js";
import { MODES, offered } from "./modes.js";
import { clearHistory, listThread, showSidebar } from "./sidebar.js";
import { showStage, startStage } from "./stage.js";
import { clearSteps, showSteps, takeOrder, takeSpan } from "./steps.js";
import { followRenames } from "./terms.js";
import { addRow, clearRows, showDropped, showTimeline, startTimeline } from "./timeline.js";

const threads = new Map();
const entries = new Map();
let agent = {};

const TAKE = {
  agent(item) {
    agent = { offers: agent.offers, ...item }; // A `dev` that is starting has not read the listing yet.
    if (item.offers) followRenames(agent);
    showAgent(agent);
    if (agent.modes) showDirect(agent.direct);
  },
  thread(item) {
    threads.set(item.id, item);
    if (!entries.has(item.id)) entries.set(item.id, new Map());
    listThread(item);
  },
  entry: (item) => entries.get(item.thread).set(item.id, item),
  order: takeOrder,
  span: takeSpan,
  row: addRow,
};

function currentView() {
  const [named, id] = location.hash.slice(1).split("/");
  const thread = threads.get(id);
  if (thread) return { mode: thread.mode, thread, key: `${thread.mode}/${id}` };
  const modes = Object.keys(MODES);
  // Until the feed has spoken, a draft must not be taken for that of a new order.
  if (id && !session && modes.includes(named)) return { mode: named, key: `${named}/${id}` };
  const mode = modes.includes(named) ? named : (modes.find((each) => offered(agent, each)) ?? modes[0]);
  return { mode, key: mode };
}

function refresh() {
  const view = currentView();
  showSidebar(view, agent);
  showComposer(view, agent);
  showStage(view, agent, [...(entries.get(view.thread?.id)?.values() ?? [])]);
  showSteps(view);
  showTimeline(view, threads);
}

function showPane(name) {
  document.body.dataset.pane = name;
  $("panes").querySelector(`[value=${name}]`).checked = true;
  keep("pane", name);
}

/** The reply that starts a thread may come before the feed tells of it. */
function openThread(thread) {
  if (!threads.has(thread.id)) TAKE.thread(thread);
  location.hash = `${thread.mode}/${thread.id}`;
  refresh();
}

function receive({ items, dropped }, restarted) {
  // Another project's `dev` has taken this address. Its page has drafts of its own.
  if (items.some((item) => item.kind === "agent" && item.project !== project)) return location.reload();
  if (restarted) {
    threads.clear();
    entries.clear();
    clearHistory();
    clearSteps();
    clearRows();
    clearOutcome();
  }
  showDropped(dropped);
  for (const item of items) TAKE[item.kind](item);
  if (restarted) rescueDrafts(threads);
  refresh();
}

startHeader();
startStage(openThread);
startComposer(refresh, openThread);
startDirect();
startTimeline();
startDividers();
$("panes").onchange = (event) => showPane(event.target.value);
$("side").addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  location.hash = link.hash;
  showPane("buyer");
  refresh();
  focusComposer();
});
showPane(recall("pane") ?? "buyer");
addEventListener("hashchange", refresh);
refresh();
focusComposer();
follow(receive, showConnection);
