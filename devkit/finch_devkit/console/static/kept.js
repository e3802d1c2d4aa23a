// What outlives a reload of this tab, or a restart of `dev`. The browser forgets it when the tab closes.
// Every project's `dev` has the same address, so each name begins with the project's own ID.

export const project = document.body.dataset.project;

const PREFIX = `${project} `;

export const recall = (name) => JSON.parse(sessionStorage.getItem(PREFIX + name)) ?? undefined;

export const keptNames = () =>
  Object.keys(sessionStorage).flatMap((name) => (name.startsWith(PREFIX) ? name.slice(PREFIX.length) : []));

export const forget = (name) => sessionStorage.removeItem(PREFIX + name);

export function keep(name, value) {
  try {
    sessionStorage.setItem(PREFIX + name, JSON.stringify(value));
  } catch {
    forget(name); // It is too large, and an older value would mislead.
  }
}

const held = (input) => (["checkbox", "radio"].includes(input.type) ? "checked" : "value");
const nameOf = (input) => (input.type === "radio" ? `${input.name}=${input.value}` : input.name || input.id);
const CONTROLS = "input:not([type=file]), select, textarea";
const controls = (root) => (root.matches(CONTROLS) ? [root] : [...root.querySelectorAll(CONTROLS)]);

/** What is in a control, or in each under `root`, valid or not, by its name or else its ID. */
export const typedIn = (root) => Object.fromEntries(controls(root).map((input) => [nameOf(input), input[held(input)]]));

/** A control that `typed` does not name is given `blank`, or left as it is. */
export function retype(root, typed, blank) {
  for (const input of controls(root)) {
    const value = typed?.[nameOf(input)] ?? blank;
    if (value !== undefined && input[held(input)] !== value) input[held(input)] = value;
  }
}
