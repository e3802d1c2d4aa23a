// The Direct API's form. What it would send is always shown below it.

import { post } from "./api.js";
import { block, cause, json } from "./code.js";
import { $, h, replaceForm, showStatus } from "./dom.js";
import { draftOf, keepDrafts, note } from "./drafts.js";
import { indent, isObject, parse } from "./exact.js";
import { jsonForm, schemaForm } from "./fields.js";
import { duration } from "./format.js";
import { retype, typedIn } from "./kept.js";

// Its `start` is the JSON that the fields start from, where that is not the example.
const draft = draftOf("direct");
let described;
let api;
let form;

const example = () => JSON.stringify(api.example ?? undefined) ?? "";
/** Both the preview and the call are made from this. */
const input = () => parse(form.read());

export const clearOutcome = () => $("outcome").replaceChildren();

function complain(error) {
  $("outcome").replaceChildren(h("p.mistake", {}, error.message));
  error.element?.focus();
}

function build() {
  const start = parse(draft.start ?? example());
  form = $("as-json").checked ? jsonForm(start, draft.typed) : schemaForm(api.input_schema, start, draft.typed);
  replaceForm($("fields"), form.element);
  preview();
}

function startOver(source) {
  draft.start = source === example() ? undefined : source;
  draft.typed = { ...typedIn($("as-json")), ...typedIn($("method")) };
  keepDrafts();
  build();
}

/** Finch puts each member in the query, text as it is and the rest as JSON. */
function query(value) {
  if (!isObject(value)) throw new Error("Finch can send only an object by GET.");
  const sent = Object.entries(value).filter(([, each]) => each !== null);
  const lines = sent.map(([name, each]) => `${name}=${typeof each === "string" ? each : JSON.stringify(each)}`);
  const nulls = Object.keys(value).filter((name) => value[name] === null);
  const warning = `GET leaves out a null, so it does not send: ${nulls.join(", ")}`;
  return [block(lines.join("\n") || "No query"), ...(nulls.length ? [h("p.warning", {}, warning)] : [])];
}

function preview() {
  try {
    const value = input();
    $("sent").replaceChildren(...($("method").value === "GET" ? query(value) : [json(indent(value) ?? "Nothing")]));
  } catch (error) {
    $("sent").replaceChildren(h("p.mistake", {}, error.message));
  }
}

export function showDirect(description) {
  if (description === described) return;
  clearOutcome();
  api = parse((described = description));
  if (!api) return;
  build();
  const schema = (title, each) => h("details", {}, h("summary", {}, title), json(indent(each)));
  $("schemas").replaceChildren(
    schema("Input schema", api.input_schema),
    schema("Output schema", api.output_schema),
  );
}

async function call(route) {
  const order = { route, method: $("method").value, input: JSON.stringify(input()) ?? "" };
  const [called, real] = [api, route === "invoke"];
  $("outcome").replaceChildren(showStatus(h("span.status"), "working"));
  const { output, problem, seconds, cause: why } = await post("direct", order);
  if (api !== called) return;
  const verdict = real ? undefined : problem ? "refused" : "accepted";
  const status = showStatus(h("span.status"), problem ? "failed" : "completed", verdict);
  const title = h("h2", {}, real ? "Output" : "Preflight");
  $("outcome").replaceChildren(
    h("div.line", {}, title, h("span.quiet", {}, duration(seconds)), status),
    problem
      ? h("div.entry.failed", {}, h("p.said", {}, problem), !problem.includes(why) && cause(why))
      : real
        ? json(output)
        : h("p", {}, "The agent would take this input. Its handler did not run, so there is no output."),
  );
  $("outcome").scrollIntoView({ block: "nearest" });
}

export function startDirect() {
  retype($("direct"), draft.typed);
  $("direct").onsubmit = async (event) => {
    event.preventDefault();
    if ($("direct").ariaBusy) return;
    $("direct").ariaBusy = true;
    await call(event.submitter?.value ?? "invoke").catch(complain);
    $("direct").ariaBusy = null;
  };
  $("fields").oninput = $("method").oninput = ({ target }) => {
    note(draft, target);
    preview();
  };
  $("example").onclick = () => startOver(example());
  $("direct").onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("direct").requestSubmit();
  };
  $("as-json").onchange = () => {
    try {
      startOver(JSON.stringify(input()) ?? "");
    } catch (error) {
      $("as-json").checked = !$("as-json").checked;
      complain(error);
    }
  };
}
