// The middle of the page: a new order, a chat or task, or the Direct form.

import { post } from "./api.js";
import { block } from "./code.js";
import { complain } from "./composer.js";
import { $, h, showMark, showStatus } from "./dom.js";
import { entryElement } from "./entries.js";
import { countdown } from "./format.js";
import { MODES, isLive, offered } from "./modes.js";
import { announce, follow, openAtNewest } from "./reading.js";

let view = {};
let introduced;
let acting = false;
const shown = new Map(); // each entry that is on the stage, and its element, by ID

const sameStage = (a, b) => a?.role === "progress" && b.role === "progress" && a.text === b.text;

function introduction(mode, agent) {
  const { name, about, sample } = MODES[mode];
  if (offered(agent, mode)) return about ? [h("h2", {}, "You are the buyer"), h("p", {}, about)] : [];
  const mend = h("p", {}, `Add one to ${agent.name} and save it. For example:`);
  return [h("h2", {}, `The agent has no ${name} handler`), mend, block(sample)];
}

function showBar() {
  const { mode, thread } = view;
  const live = Boolean(thread && isLive(thread));
  showMark($("mark"), { number: thread?.number });
  $("title").textContent = thread?.title ?? MODES[mode].title;
  showStatus($("status"), thread?.status ?? "");
  $("deadline").textContent = live && thread.deadline ? countdown(thread.deadline) : "";
  $("cancel").hidden = !(live && thread.accepted);
  $("cancel").textContent = `Cancel ${mode}`;
  // It keeps its place while the order runs, so that a second click cannot land on Cancel.
  $("again").hidden = !thread || mode === "conversation";
  $("again").disabled = live || acting;
  $("cancel").disabled = acting;
  $("progress").hidden = !live || thread.status === "input_required";
  if (typeof thread?.percent === "number") $("progress").value = thread.percent;
  else $("progress").removeAttribute("value");
}

function showEntry(entry, before) {
  const old = shown.get(entry.id);
  if (old?.entry === entry) return;
  const element = entryElement(entry);
  shown.set(entry.id, { entry, element });
  if (old) return old.element.replaceWith(element);
  if (sameStage(before, entry)) $("entries").lastElementChild.remove();
  $("entries").append(element);
  if (entry.role === "question") announce("New question ↓");
  else if (!["buyer", "progress"].includes(entry.role)) announce("New reply ↓");
}

export function showStage(next, agent, entries) {
  const moved = next.key !== view.key || next.thread?.id !== view.thread?.id;
  view = next;
  showBar();
  const intro = view.thread ? "" : `${view.mode} ${offered(agent, view.mode)}`;
  if (intro !== introduced) $("intro").replaceChildren(...(intro ? introduction(view.mode, agent) : []));
  introduced = intro;
  $("direct").hidden = !(view.mode === "direct" && agent.direct);
  if (moved) {
    $("entries").replaceChildren();
    shown.clear();
  }
  entries.forEach((entry, n) => showEntry(entry, entries[n - 1]));
  if (moved) openAtNewest();
  else follow();
}

export function startStage(openThread) {
  setInterval(() => view.thread && showBar(), 1000);
  for (const action of ["cancel", "again"]) {
    $(action).onclick = async () => {
      acting = true;
      showBar();
      $("stage").focus();
      try {
        const started = await post(`threads/${view.thread.id}/${action}`);
        if (started.id) openThread(started);
      } catch (error) {
        complain(error.message);
      }
      acting = false;
      showBar();
    };
  }
}
