// Where the messages are scrolled to: the newest, but never past the first line of a reply.

import { $ } from "./dom.js";

const NEAR = 24;
const MARGIN = 12;
const pane = $("stage");
const cue = $("news");
let following = true;
let last = 0;

/** Until the reader scrolls up. One who has scrolled further down is not taken back. */
export function follow() {
  const newest = [...$("entries").children].findLast((each) => !each.matches(".breach, .cleanup"));
  if (following && newest) {
    const above = newest.getBoundingClientRect().top - pane.getBoundingClientRect().top - MARGIN;
    pane.scrollTop += Math.max(0, newest.matches(".buyer") ? pane.scrollHeight : above);
  }
  last = pane.scrollTop;
}

/** A reader who has scrolled up is shown a cue instead. */
export function announce(text) {
  if (!following) Object.assign(cue, { hidden: false, textContent: text });
}

export function openAtNewest() {
  following = cue.hidden = true;
  pane.scrollTop = 0;
  follow();
}

pane.addEventListener("scroll", () => {
  const atEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < NEAR;
  following = atEnd || (following && pane.scrollTop >= last);
  if (atEnd) cue.hidden = true;
  last = pane.scrollTop;
});
pane.addEventListener("load", follow, true);
new ResizeObserver(follow).observe(pane);
cue.onclick = () => {
  openAtNewest();
  pane.focus();
};
