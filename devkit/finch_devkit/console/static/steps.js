// Inside an order: its terms, and each step, model call, sleep and question on one time line.

import { $, arrange, followEnd, h } from "./dom.js";
import { found, isFiltered, resetFinder, showCount, startFinder } from "./finder.js";
import { duration } from "./format.js";
import { scale } from "./scale.js";
import { drawSpan, spanElement, standing } from "./spans.js";

const LONG = 250; // lines
const end = followEnd($("orders"));
const orders = new Map();
const spans = new Map();
const drawn = new Map(); // each item that is on the page, and its element, by ID
let view = {};

export const takeOrder = (item) => orders.set(item.id, item);
export const takeSpan = (item) => spans.set(item.id, item);

export function clearSteps() {
  orders.clear();
  spans.clear();
  drawn.clear(); // The next feed counts its versions from the start.
}

/** The item's element, made again only if the item has changed. */
function elementFor(id, version, make) {
  const old = drawn.get(id);
  if (old?.version !== version) drawn.set(id, { version, element: make(old?.element) });
  return drawn.get(id).element;
}

function heading(order, turn) {
  const terms = turn ? [`Turn ${turn}`, order.total] : order.terms;
  return h(
    "header",
    {},
    h("p", {}, terms.filter(Boolean).join(" · ")),
    h("p.mono.id", { title: "For finch-agent tasks show and tasks export" }, order.order_id),
    order.advice && h("p.advice", {}, `A model has no price. ${order.advice}`),
  );
}

function resumption({ first, last, why, replayed }) {
  const runs = first === last ? `Run ${first}` : `Runs ${first} to ${last}`;
  return h("p.resume", {}, h("strong", {}, runs), why && ` ${why}`, replayed > 0 && ` · ${replayed} replayed, not run again`);
}

const spansOf = (order) => order.spans.map((id) => spans.get(id));

function orderElement(order, turn, shown) {
  const own = spansOf(order);
  const now = order.ended ?? Date.now() / 1000;
  const states = own.map((span) => standing(span, now, Boolean(order.ended)));
  const place = scale(order.began, now, states);
  const kept = (name, value, make) => elementFor(`${order.id} ${name}`, JSON.stringify(value), make);
  const lines = own.map((span, n) => {
    if (!shown.has(span)) return null;
    const element = elementFor(span.id, span.version, (old) => spanElement(span, Boolean(old?.open)));
    drawSpan(element, span, states[n], place);
    return element;
  });
  for (const resume of isFiltered() ? [] : order.resumes.toReversed())
    lines.splice(resume.after, 0, kept(resume.first, resume, () => resumption(resume)));
  const idle = !states.some(({ state }) => state === "running");
  const waits = states.some(({ state }) => ["open", "asleep", "waiting"].includes(state));
  const doing = waits ? "The handler is waiting in place." : "The handler is running.";
  const note = order.running && idle ? doing : own.length ? "" : "It has saved no step.";
  if (isFiltered() && !shown.size) lines.push(kept("note", 0, () => h("p.aside", {}, "No line matches.")));
  else if (note) lines.push(kept("note", note, () => h("p.aside", {}, note)));
  const section = elementFor(order.id, 0, () => h("section.order"));
  section.classList.toggle("long", own.length > LONG);
  const facts = [order.terms, order.advice, turn && order.total];
  arrange(section, [kept("heading", facts, () => heading(order, turn)), ...lines.filter(Boolean)]);
  return section;
}

function draw() {
  const own = [...orders.values()].filter((order) => order.thread === view.thread?.id);
  const isChat = view.mode === "conversation";
  const all = own.flatMap(spansOf);
  const shown = found(all);
  showCount(all, shown.size);
  const sections = own.map((order, n) => (!isChat || order.spans.length > 0) && orderElement(order, isChat && n + 1, shown));
  arrange($("orders"), sections.filter(Boolean));
  const [task] = isChat ? [] : own;
  const total = task ? [duration((task.ended ?? Date.now() / 1000) - task.began), task.total] : [];
  $("total").textContent = total.filter(Boolean).join(" · ");
  $("orders").dataset.empty = $("orders").children.length ? "" : "An order's steps and model calls appear here.";
  return task && !task.ended && Math.max(250, shown.size); // ms until the bars have grown. A long order is slow to draw
}

let ticking;

export function showSteps(next) {
  const moved = next.thread?.id !== view.thread?.id;
  view = next;
  if (moved) {
    drawn.clear();
    resetFinder();
  }
  clearTimeout(ticking);
  const wait = draw();
  if (wait) ticking = setTimeout(() => showSteps(view), wait);
  if (moved) end.reset(true);
  else if (!$("orders").querySelector(".span[open]")) end.scroll(); // A step that is being read stays put.
}

startFinder(() => showSteps(view), end.stay);
