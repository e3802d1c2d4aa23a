// Inside an order: its terms, and each step, model call, sleep and question on one time line.

import { $, followEnd, h } from "./dom.js";
import { duration } from "./format.js";
import { scale } from "./scale.js";
import { drawSpan, spanElement, standing } from "./spans.js";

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
}

/** The item's element, made again only if the item has changed. */
function elementFor(id, version, make) {
  const old = drawn.get(id);
  if (old?.version !== version) drawn.set(id, { version, element: make(old?.element) });
  return drawn.get(id).element;
}

/** Leaves alone the children that stay, so that they keep the focus and their selected text. */
function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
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
  return h("p.resume", {}, h("strong", {}, runs), ` ${why}`, replayed > 0 && ` · ${replayed} replayed, not run again`);
}

function orderElement(order, turn) {
  const own = order.spans.map((id) => spans.get(id));
  const now = order.ended ?? Date.now() / 1000;
  const states = own.map((span) => standing(span, now, Boolean(order.ended)));
  const place = scale(order.began, now, states);
  const kept = (name, value, make) => elementFor(`${order.id} ${name}`, JSON.stringify(value), make);
  const lines = own.map((span, n) => {
    const element = elementFor(span.id, span.version, (old) => spanElement(span, Boolean(old?.open)));
    drawSpan(element, span, states[n], place);
    return element;
  });
  for (const resume of order.resumes.toReversed())
    lines.splice(resume.after, 0, kept(resume.first, resume, () => resumption(resume)));
  const idle = !states.some(({ state }) => state === "running");
  const waits = states.some(({ state }) => ["open", "asleep", "waiting"].includes(state));
  const doing = waits ? "The handler is waiting in place." : "The handler is running.";
  const note = order.running && idle ? doing : own.length ? "" : "It has saved no step.";
  if (note) lines.push(kept("note", note, () => h("p.aside", {}, note)));
  const section = elementFor(order.id, 0, () => h("section.order"));
  const facts = [order.terms, order.advice, turn && order.total];
  arrange(section, [kept("heading", facts, () => heading(order, turn)), ...lines]);
  return section;
}

function draw() {
  const own = [...orders.values()].filter((order) => order.thread === view.thread?.id);
  const isChat = view.mode === "conversation";
  const sections = own.map((order, n) => (!isChat || order.spans.length > 0) && orderElement(order, isChat && n + 1));
  arrange($("orders"), sections.filter(Boolean));
  const [task] = isChat ? [] : own;
  const total = task ? [duration((task.ended ?? Date.now() / 1000) - task.began), task.total] : [];
  $("total").textContent = total.filter(Boolean).join(" · ");
  $("orders").dataset.empty = $("orders").children.length ? "" : "An order's steps and model calls appear here.";
  return task && !task.ended;
}

let ticking;

export function showSteps(next) {
  const moved = next.thread?.id !== view.thread?.id;
  view = next;
  if (moved) drawn.clear();
  clearTimeout(ticking);
  if (draw()) ticking = setTimeout(() => showSteps(view), 250);
  if (moved) end.reset(true);
  else if (!$("orders").querySelector(".span[open]")) end.scroll(); // A step that is being read stays put.
}
