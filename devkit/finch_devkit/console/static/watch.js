// `finch-agent console`: a stack's orders, and the one whose ID is the URL's fragment.
//
// The server reads AWS only when it is asked to. So this asks only for what is on the screen.

import { request } from "./api.js";
import { block } from "./code.js";
import { $, arrange, h, showStatus } from "./dom.js";
import { moment } from "./format.js";
import { clearSteps, showSteps, takeOrder, takeSpan } from "./steps.js";

const STOPPED = "finch-agent console is not answering. This page reconnects when it is back.";
const LIST_SECONDS = 5;
const RETRY_SECONDS = 5;

const alerts = new Map();
const links = new Map();
let pages = 1;
let feed = {};

const chosen = () => new URLSearchParams(`id=${location.hash.slice(1)}`).get("id");

function alert(source, problem, warnings = []) {
  alerts.set(source, [[problem, "p"], ...warnings.map((each) => [each, "p.warning"])]);
  const all = [...new Map([...alerts.values()].flat())].filter(([text]) => text);
  if ($("alerts").textContent !== all.map(([text]) => text).join(""))
    $("alerts").replaceChildren(...all.map(([text, tag]) => h(tag, {}, text)));
}

/** Returns what starts it afresh. `show` returns the seconds until it is asked again, if it is to be. */
function polling(path, pane, query, show) {
  let timer;
  let round = 0;
  async function ask(own) {
    let seconds = 0.5;
    if (!document.hidden && pane.checkVisibility()) {
      const reply = await request(`${path}?${new URLSearchParams(query())}`, {}, STOPPED).catch((error) => error);
      if (own !== round) return;
      const failed = reply instanceof Error;
      alert(path, failed && reply.message, reply.warnings);
      seconds = !failed ? show(reply) : reply.status === 404 ? null : RETRY_SECONDS;
    }
    if (seconds !== null) timer = setTimeout(ask, seconds * 1000, own);
  }
  return (wanted = true) => {
    clearTimeout(timer);
    round += 1;
    if (wanted) ask(round);
    else alert(path);
  };
}

function offerChoices(select, choices) {
  for (const [value, name] of choices)
    if (![...select.options].some((each) => each.value === value)) select.append(new Option(name, value));
}

function listItem({ id, offer, mode, time, status }) {
  if (!links.has(id)) {
    const about = [h("time", {}, `${moment(time)} · ${mode}`), h("span.quiet.mono", {}, id.slice(0, 8))];
    links.set(id, h("li", {}, h("a", { href: `#${id}` }, h("span.title", {}, offer), h("span.status"), about)));
  }
  showStatus(links.get(id).querySelector(".status"), status);
  return links.get(id);
}

function markChosen() {
  for (const [id, item] of links) item.firstChild.ariaCurrent = id === chosen() ? "page" : null;
}

function showList({ stack, states, offers, orders, reached }) {
  $("stack").textContent = stack;
  offerChoices($("state"), states.map((each) => [each, each.replace("input_required", "needs an answer")]));
  offerChoices($("offer"), offers);
  arrange($("history"), orders.map(listItem));
  markChosen();
  const count = `${orders.length ? orders.length.toLocaleString("en") : "No"} order${orders.length === 1 ? "" : "s"}`;
  $("reach").textContent = reached ? `${count} since ${moment(reached)}.` : `${count}.`;
  $("older").hidden = !reached;
  return LIST_SECONDS * pages;
}

function showTold({ title, status, parts }) {
  $("title").textContent = title;
  showStatus($("status"), status);
  const open = [...$("told").querySelectorAll("[open] strong")].map((each) => each.textContent);
  const part = ({ title, text, gist }) =>
    h("details", { open: open.includes(title) }, h("summary", {}, h("strong", {}, title), h("span", { dir: "auto" }, gist)), block(text));
  $("told").replaceChildren(...parts.map(part));
}

function showOrder({ session, version, items, again }) {
  if (session !== feed.session) clearSteps();
  const mode = items.find((item) => item.kind === "told")?.mode ?? feed.mode;
  feed = { session, version, mode };
  for (const item of items) ({ told: showTold, order: takeOrder, span: takeSpan })[item.kind](item);
  if (items.length) showSteps({ thread: { id: chosen() }, mode });
  return again;
}

const filters = () => ({ state: $("state").value, offer: $("offer").value, pages });
const list = polling("orders", $("side"), filters, showList);
const position = () => ({ id: chosen(), session: feed.session ?? "", version: feed.version ?? 0 });
const follow = polling("order", $("steps"), position, showOrder);

function open() {
  const id = chosen();
  feed = {};
  document.body.classList.toggle("open", Boolean(id));
  showTold({ title: id || "Choose an order.", status: "", parts: [] });
  clearSteps();
  showSteps({});
  markChosen();
  follow(Boolean(id));
}

function look(count) {
  pages = count;
  $("reach").textContent = "Looking…";
  list();
}

$("state").onchange = $("offer").onchange = () => {
  $("history").replaceChildren();
  look(1);
};
$("older").onclick = () => look(pages + 1);
$("choice").onsubmit = (event) => {
  event.preventDefault();
  location.hash = encodeURIComponent($("any-id").value.trim().replace(/^["']|["',]+$/g, ""));
};
addEventListener("hashchange", open);
open();
look(1);
