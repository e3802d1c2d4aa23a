// One line of the timeline. Its detail is built when it is first opened.

import { block, json } from "./code.js";
import { h } from "./dom.js";
import { clock, duration } from "./format.js";

const DIRECTIONS = {
  request: ["→", "Finch to the agent"],
  callback: ["←", "The agent to Finch"],
  log: ["", "Log"],
};
const UUID = /([0-9a-f]{4})[0-9a-f]{4}-[0-9a-f-]{27}/g;

function side({ title, headers, body }) {
  const heading = h("summary", {}, h("strong", {}, title), h("span.quiet", {}, " headers"));
  return h(
    "section",
    {},
    h("details", { open: !body }, heading, h("pre.headers", {}, headers)),
    body && json(body),
  );
}

function detail(row) {
  if (row.group === "log") {
    const fields = Object.entries(row.fields).map(
      ([name, value]) => `${name}:${value.includes("\n") ? "\n" : " "}${value}`,
    );
    return [block([row.text, ...fields].join("\n"))];
  }
  const facts = [DIRECTIONS[row.group][1], row.signed && "signed", duration(row.seconds)];
  return [
    h("p.quiet", {}, facts.filter(Boolean).join(" · ")),
    row.problem && h("p.mistake", {}, row.problem),
    row.label !== "callback" && h("p.mono", {}, row.text),
    ...row.sides.map(side),
  ];
}

export function rowElement(row) {
  const [arrow, direction] = DIRECTIONS[row.group];
  const text = row.group === "log" ? row.text.split("\n")[0].replace(" (most recent call last):", "") : row.text.replace(UUID, "$1…");
  const summary = h(
    "summary",
    {},
    h("time", {}, clock(row.time)),
    h("span.mark"),
    h("span.arrow", { title: direction }, arrow),
    h("span.label", {}, row.label),
    h("span.text", {}, text, row.gist && h("span.gist", {}, row.gist)),
    row.status > 0 && h("span.code", {}, String(row.status)),
  );
  const element = h(`details.row.${row.group}`, {}, summary);
  Object.assign(element.dataset, { severity: row.severity, level: row.level ?? "" });
  element.addEventListener("toggle", () => element.append(h("div.detail", {}, detail(row))), { once: true });
  return element;
}
