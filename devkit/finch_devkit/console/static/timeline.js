import { $, followEnd, showMark } from "./dom.js";
import { keep, recall, retype, typedIn } from "./kept.js";
import { MODES } from "./modes.js";
import { rowElement } from "./rows.js";

const KEPT_ROWS = 1000;
const KEPT_ERRORS = 200; // besides those
const end = followEnd($("rows"));
let rows = [];
let thread;
let dropped = 0;
let owners = new Map(); // the console's own orders, by each of their IDs
const aliases = new Map(); // for anyone else's, one ID that stands for them all

export function clearRows() {
  rows = [];
  $("rows").replaceChildren();
}

export const showDropped = (count) => (dropped = count);

/** A request is reported when it is answered, and takes its place by when it was sent. */
export function addRow(row) {
  const sides = row.sides?.flatMap(Object.values) ?? Object.values(row.fields);
  const words = [row.label, row.text, row.gist, row.status, ...sides].join("\n").toLowerCase();
  const element = rowElement(row);
  const grown = rows.findLastIndex((each) => each.id === row.id);
  if (grown >= 0) rows.splice(grown, 1)[0].element.remove();
  const alias = row.ids.map((id) => aliases.get(id)).find(Boolean) ?? row.ids[0];
  for (const id of row.ids) aliases.set(id, alias);
  const place = rows.findLastIndex((each) => each.time <= row.time) + 1;
  $("rows").insertBefore(element, rows[place]?.element ?? null);
  rows.splice(place, 0, { ...row, words, element, mark: element.querySelector(".mark") });
  const old = rows.length - KEPT_ROWS;
  if (old <= 0) return;
  const gone = rows[old - 1].severity ? old > KEPT_ERRORS && 1 : old;
  if (gone) rows.splice(gone - 1, 1)[0].element.remove();
}

function filter() {
  const group = document.querySelector("[name=group]:checked").value;
  const search = $("search").value.trim().toLowerCase();
  const scoped = $("only").checked && thread;
  for (const row of rows) {
    const owner = row.ids.map((id) => owners.get(id)).find(Boolean);
    const inGroup = group === "trouble" ? row.severity : !group || row.group === group;
    row.element.hidden = !(inGroup && row.words.includes(search) && (!scoped || owner?.id === thread.id));
    showMark(row.mark, { number: owner?.number, id: aliases.get(row.ids[0]) });
  }
  $("dropped").hidden = !dropped || rows.length < KEPT_ROWS;
  $("dropped").textContent = `Older rows dropped: ${dropped.toLocaleString("en")}. The terminal has the whole log.`;
  const empty = rows.length
    ? "Nothing matches."
    : "Signed requests, callbacks and whatever the agent prints appear here.";
  $("rows").dataset.empty = rows.some((row) => !row.element.hidden) ? "" : empty;
}

export function showTimeline(view, threads) {
  owners = new Map([...threads.values()].flatMap((each) => each.ids.map((id) => [id, each])));
  thread = view.thread;
  $("scope").hidden = !thread;
  $("scope").lastElementChild.textContent = `Only this ${MODES[view.mode].name.toLowerCase()}`;
  filter();
  // A row that is being read stays where it is.
  if (!$("rows").querySelector(".row[open]:not([hidden])")) end.scroll();
}

export function startTimeline() {
  retype($("timeline"), recall("filters"));
  $("timeline").oninput = () => {
    keep("filters", typedIn($("timeline")));
    filter();
  };
  $("clear").onclick = () => {
    clearRows();
    filter();
  };
}
