// Elements are built here, and a string only ever becomes a text node.

export const $ = (id) => document.getElementById(id);

/** h("a.file.wide", {href}, "text", child). Empty children are left out. */
export function h(spec, properties, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  Object.assign(element, properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

/** Leaves alone the children that stay, so that they keep the focus and their selected text. */
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/** Puts a rebuilt form in the place of the old one. Whoever was typing goes on in the control of the same name. */
export function replaceForm(parent, ...children) {
  const { name, selectionStart, selectionEnd } = parent.contains(document.activeElement) ? document.activeElement : {};
  parent.replaceChildren(...children);
  const control = name && parent.querySelector(`[name="${CSS.escape(name)}"]`);
  control?.focus({ preventScroll: true });
  if (typeof selectionStart === "number") control?.setSelectionRange?.(selectionStart, selectionEnd);
}

export function showStatus(element, status, text = status.replace("input_required", "needs an answer")) {
  element.dataset.status = status;
  if (element.textContent !== text) element.textContent = text;
  return element;
}

/** The number of an order in its own colour, or the start of an ID for one that was not made here. */
export function showMark(element, { number, id }) {
  const text = number ? `#${number}` : (id?.replace("ivk_", "").slice(0, 4) ?? "");
  if (element.textContent === text) return element;
  element.textContent = text;
  element.title = id ?? "";
  element.dataset.colour = number ? number % 4 : "";
  return element;
}

/** Keeps a pane scrolled to its end as it grows, unless its reader has scrolled up. */
export function followEnd(pane) {
  let following = true;
  let last = 0;
  const scroll = () => {
    if (following) pane.scrollTop = pane.scrollHeight;
    last = pane.scrollTop;
  };
  pane.addEventListener("scroll", () => {
    const atEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 24;
    following = atEnd || (following && pane.scrollTop >= last);
    last = pane.scrollTop;
  });
  pane.addEventListener("load", scroll, true);
  new ResizeObserver(scroll).observe(pane);
  return {
    scroll,
    stay: () => (following = false),
    reset(follow) {
      following = follow;
      pane.scrollTop = 0;
      scroll();
    },
  };
}
