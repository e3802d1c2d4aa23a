// Above the steps: how many there are, and the ways to find one among hundreds.

import { $, h } from "./dom.js";

const count = h("span", { id: "step-count" });
const next = h("button.plain", { type: "button" }, "Next error");
const only = h("input", { type: "checkbox" });
const onlyLabel = h("label.check", {}, only, "Only errors");
const search = h("input", { type: "search", placeholder: "Find", ariaLabel: "Find a step" });
const bar = h("div", { id: "finder", hidden: true }, count, next, onlyLabel, search);
$("orders").before(bar);

const words = new WeakMap();
let jumpedTo;

function wordsOf(span) {
  const all = () => [span.what, span.name, span.state, span.note, ...span.parts.map((part) => part.text)];
  if (!words.has(span)) words.set(span, all().join("\n").toLowerCase());
  return words.get(span);
}

export const isFiltered = () => only.checked || Boolean(search.value.trim());

/** The spans that the filter lets through, each with the steps that it ran inside. */
export function found(spans) {
  const wanted = search.value.trim().toLowerCase();
  const shown = new Set();
  const outer = [];
  for (const span of spans) {
    outer.splice(span.depth, Infinity, span);
    if ((span.trouble || !only.checked) && (!wanted || wordsOf(span).includes(wanted)))
      for (const each of outer) shown.add(each);
  }
  return shown;
}

export function showCount(spans, shown) {
  const number = (n) => n.toLocaleString("en");
  const errors = spans.filter((span) => span.trouble).length;
  const lines = `${isFiltered() ? `${number(shown)} of ` : ""}${number(spans.length)} line${spans.length === 1 ? "" : "s"}`;
  const text = errors ? `${lines}, ${number(errors)} with an error` : lines;
  if (count.textContent !== text) count.textContent = text;
  bar.hidden = !spans.length;
  next.hidden = onlyLabel.hidden = !errors && !only.checked;
}

/** A filter that was set for one order would hide the steps of the next. */
export function resetFinder() {
  only.checked = false;
  search.value = "";
  jumpedTo = undefined;
}

export function startFinder(redraw, stay) {
  bar.oninput = redraw;
  next.onclick = () => {
    const errors = [...$("orders").querySelectorAll(".span.trouble")];
    const line = errors[(errors.findIndex((each) => each.id === jumpedTo) + 1) % errors.length];
    if (!line) return;
    if ($(jumpedTo)) $(jumpedTo).open = false;
    jumpedTo = line.id;
    stay();
    line.open = true;
    line.scrollIntoView({ block: "center" });
  };
}
