// The edges of Steps and the timeline. Drag one, or use the arrow keys. A double click puts it back.

import { $ } from "./dom.js";
import { keep, recall } from "./kept.js";

const STEP = 24;
// Each sets the CSS variable of its own name, and layout.css holds that within bounds.
const DIVIDERS = {
  "steps-height": {
    size: () => $("steps").offsetHeight,
    dragged: (event) => event.clientY - $("steps").getBoundingClientRect().top,
    whole: () => innerHeight,
    keys: { ArrowUp: -STEP, ArrowDown: STEP },
  },
  "timeline-width": {
    size: () => $("timeline").offsetWidth,
    dragged: (event) => innerWidth - event.clientX,
    whole: () => innerWidth,
    keys: { ArrowLeft: STEP, ArrowRight: -STEP },
  },
};

function start(name, { size, dragged, whole, keys }) {
  const divider = $(name);
  const tell = () => (divider.ariaValueNow = Math.round((100 * size()) / whole()));
  const resize = (pixels) => {
    document.body.style.setProperty(`--${name}`, pixels === undefined ? "" : `${pixels}px`);
    keep(name, pixels ?? null);
    tell();
  };
  divider.onpointerdown = (event) => divider.setPointerCapture(event.pointerId);
  divider.onpointermove = (event) => void (divider.hasPointerCapture(event.pointerId) && resize(dragged(event)));
  divider.onkeydown = (event) => void (keys[event.key] && resize(size() + keys[event.key]));
  divider.ondblclick = () => resize();
  divider.onfocus = tell;
  resize(recall(name));
}

export function startDividers() {
  for (const [name, divider] of Object.entries(DIVIDERS)) start(name, divider);
}
