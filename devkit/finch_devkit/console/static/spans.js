// One line of an order's steps: what it was, how it went, and its bar. Its detail is built when it is opened.

import { json } from "./code.js";
import { h } from "./dom.js";
import { clock, duration } from "./format.js";

const SIGNS = { done: "✓", failed: "✕", live: "", waiting: "‖", stopped: "–" };
const INSTANT = ["file", "spend", "diverged"];
const LOOKS = {
  done: "done",
  answered: "done",
  failed: "failed",
  running: "live",
  started: "stopped",
  interrupted: "stopped",
  unsaved: "stopped",
  unanswered: "stopped",
  "timed out": "stopped",
};

/** How a span stands at `now`, which stops when its order ends. */
export function standing(span, now, over) {
  const untimed = INSTANT.includes(span.what) || span.state === "unsaved";
  const to = Math.min(span.ended ?? (untimed ? span.began : now), now);
  let state = span.state === "asleep" && span.ended <= now ? "done" : span.state;
  if (over && ["asleep", "waiting", "open"].includes(state)) state = "interrupted";
  const works = !["sleep", "question"].includes(span.what) && span.state !== "waiting";
  return { from: span.began, to: Math.max(to, span.began), state, works };
}

function detail(span) {
  const parts = span.parts.map(({ title, text }) =>
    title ? h("section", {}, h("h3", {}, title), json(text)) : h("p.quiet", {}, text),
  );
  return h("div.detail", {}, h("p.quiet", {}, `${span.name} began at ${clock(span.began)}`), parts);
}

export function spanElement(span, open) {
  const name = h(
    "span.name",
    {},
    h("span.what", {}, span.what),
    h("strong", { dir: "auto" }, span.name),
    span.tries > 1 && h("span.tries", {}, `${span.tries} tries`),
    h("span.state"),
  );
  const summary = h(
    "summary",
    {},
    h("span.sign", { role: "img" }),
    name,
    h("span.track", {}, h("span")),
    h("time"),
    (span.gist || span.note || span.arguments) &&
      h(
        "span.result",
        {},
        h("span.gist", {}, span.arguments && h("span.given", {}, `${span.arguments}${span.gist && " → "}`), span.gist),
        span.note && h("span.usage", {}, span.note),
      ),
    span.earlier && h("span.earlier", {}, span.earlier),
  );
  const element = h("details.span", { id: span.id, open }, summary);
  element.classList.toggle("trouble", span.trouble);
  element.dataset.what = span.what;
  element.style.setProperty("--depth", span.depth);
  element.addEventListener("toggle", () => element.append(detail(span)), { once: true });
  return element;
}

/** What changes as time passes. `place` turns a moment into a share of the bar's track. */
export function drawSpan(element, span, { from, to, state, works }, place) {
  const [sign, name, track, time] = element.firstElementChild.children;
  const look = LOOKS[state] ?? "waiting";
  if (sign.ariaLabel !== state) {
    element.dataset.look = look;
    Object.assign(sign, { textContent: SIGNS[look], ariaLabel: state, title: state });
    name.lastElementChild.textContent = look === "done" ? "" : state;
  }
  const took = to > from || span.ended ? duration(to - from) : "";
  if (time.textContent !== took) time.textContent = took;
  const bar = track.firstElementChild;
  bar.classList.toggle("wait", !works);
  bar.style.setProperty("--from", place(from));
  bar.style.setProperty("--to", place(to));
}
