(() => {
"use strict";
const { h, draw, counted } = coficot;
const [form, lookup, result, asked, status, link, waiting, clock, stop, notes, reply, trace, log, waves] =
  "form lookup result asked status link waiting clock stop notes reply trace log waves"
    .split(" ").map((id) => document.getElementById(id));
const { question, route, strategy, effort, steps, key, ask } = form.elements;

// The server. Each failure becomes an Error whose message a person can act on.

async function call(path, options = {}) {
  const headers = { "content-type": "application/json", ...authorization() };
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The coficot server cannot be reached; check that it is running.");
  });
  if (response.ok) return response;
  const error = (await response.json().catch(() => null))?.error;
  if (error?.code === "invalid_api_key") {
    throw keyError(key.value.trim() ? "The server does not accept this API key." : "This server needs an API key.");
  }
  throw new Error(error?.message ??
    `A gateway answered ${response.status} in place of the coficot server; check that the server is running.`);
}

function authorization() {
  const text = key.value.trim();
  const stray = text.search(/[^ -~]/);
  if (stray >= 0) throw keyError(`Character ${stray + 1} of the API key cannot be part of one; paste it again.`);
  return text ? { authorization: `Bearer ${text}` } : {};
}

function keyError(message) {
  document.getElementById("key").hidden = false;
  key.select();
  key.focus();
  return new Error(message);
}

function brokenOff() {
  throw new Error("The connection ended before the reply did; check the server, and ask again.");
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece; !(piece = await reader.read().catch(brokenOff)).done;) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: {")) yield JSON.parse(line.slice(6));
  }
}

// Words.

const PASSED_BECAUSE = {
  forced: "as you chose",
  open_ended: "as the question reads as open-ended",
  unclear: "as the question does not clearly ask for one short answer",
  temperature_zero: "as the temperature is 0",
};

/** `usage` has the fields of a stored request, or of a role's usage. */
function spending(usage) {
  const tokens = counted(usage.prompt_tokens + usage.completion_tokens, "token");
  return [
    `${usage.estimated_calls ? "about " : ""}${tokens} in ${counted(usage.calls, "call")}`,
    usage.cost != null && `, costing ${+usage.cost.toPrecision(3)}`,
    usage.unconfirmed_calls && ` (${usage.unconfirmed_calls} cancelled or lost, and perhaps billed)`,
  ].filter(Boolean).join("");
}

function totals({ usage_by_role: roles, cost }) {
  const sum = { prompt_tokens: 0, completion_tokens: 0, calls: 0, unconfirmed_calls: 0, estimated_calls: 0 };
  for (const used of Object.values(roles)) for (const name in sum) sum[name] += used[name];
  return { ...sum, cost };
}

/** Why a passed reply is not whole, if it is not. */
function flawOf(finish) {
  if (/^(length|max_tokens|model_length)/i.test(finish)) return "cut off by the token limit";
  if (/^(content_filter|safety|refusal)/i.test(finish)) return "filtered by the server";
  return finish && !["stop", "tool_calls"].includes(finish) ? `ended by “${finish}”` : !reply.textContent && "with no text";
}

// The result.

/** Counts the results begun, so that a late reply cannot join a newer one. */
let results = 0;

function begin(text, id) {
  results += 1;
  showLink(id);
  for (const part of [status, notes, reply, trace, waves]) part.replaceChildren();
  asked.textContent = text;
  log.hidden = true;
}

/** The address follows the result, so that a reload never brings back another. */
function showLink(id) {
  const address = id ? `?trace=${encodeURIComponent(id)}` : location.pathname;
  history.replaceState(null, "", address);
  Object.assign(link.firstElementChild, { href: address, textContent: id ?? "" });
  link.hidden = !id;
}

function tell(text, tone = "quiet") {
  status.textContent = text;
  status.className = tone;
}

/** The offer changes the form, and asks the result's own question again. */
function note(text, offer, change) {
  const onclick = () => {
    if (running) return;
    change();
    explain();
    askAbout(asked.textContent);
  };
  notes.append(h("p.caveat", {}, text, offer && h("button", { onclick }, offer)));
}

function logRow(name, ...arrivals) {
  const cell = h("span.arrivals", {}, arrivals);
  waves.append(h("li", {}, h("span.quiet", {}, name), cell));
  if (log.hidden) [log.hidden, log.open] = [false, true];
  return cell;
}

function showVote(view, usage) {
  const [{ strategy, answer, caveats }] = view.traces;
  const flaws = [...(answer === null ? ["no answer"] : []), ...caveats.map(([label]) => label.toLowerCase())];
  reply.replaceChildren();
  draw(trace, view, { question: false });
  const how = flaws.length ? `${strategy} (${flaws.join(", ")})` : strategy;
  tell(`Voted on with ${how}, for ${spending(usage)}.`, flaws.length ? "medium" : "quiet");
}

function showPassed(reason, usage, flaw) {
  const why = PASSED_BECAUSE[reason] ?? `because of ${reason.replaceAll("_", " ")}`;
  tell(`Passed through${flaw ? `, and ${flaw},` : ""} for ${spending(usage)}.`, flaw ? "medium" : "quiet");
  return `There was no vote, ${why}.`;
}

// One question, from Ask to its end.

let running = null;
/** What Enter in the key's field does: again, whatever was last tried. */
let tryAgain = () => form.requestSubmit();

class Run {
  paid = null;
  #id = Promise.withResolvers();
  #hangUp = new AbortController();
  #started = performance.now();
  #hasBegun = false;
  #arrivals = null;
  #finish = null;

  async ask(text) {
    const options = {
      route: route.value,
      strategy: strategy.disabled ? null : strategy.value || null,
      effort: effort.disabled ? null : effort.value || null,
      fixed_format: !steps.checked,
    };
    const body = JSON.stringify({ messages: [{ role: "user", content: text }], stream: true, coficot: options });
    try {
      for await (const event of events(await call("playground", { method: "POST", body, signal: this.#hangUp.signal }))) {
        this.#show(event);
        if (event.error) return this.#fail(event.error.message, event.error.code === "client_left", true);
        if (event.coficot) return this.#end(event.coficot);
      }
      brokenOff();
    } catch (error) {
      this.#fail(error.message, this.#hangUp.signal.aborted, false);
    }
  }

  /** The server ends the stream itself, with the whole bill. Hanging up is the last resort. */
  async stop() {
    tell("Stopping…");
    const signal = AbortSignal.timeout(20_000);
    signal.addEventListener("abort", () => this.#id.resolve(null));
    const id = await this.#id.promise;
    const told = id && await call(`playground/${id}/stop`, { method: "POST", signal }).catch(() => null);
    if (!told) this.#hangUp.abort();
  }

  tick() {
    const seconds = Math.floor((performance.now() - this.#started) / 1000);
    const time = `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
    clock.textContent = this.paid ? `${time} · ${spending(this.paid)} so far` : time;
  }

  #show({ started, isKept, vote, wave, chain, round, retry, paid, choices }) {
    if (started) this.#id.resolve(started);
    this.#hasBegun = true;
    if (isKept) showLink(started);
    if (paid && totals(paid).calls) this.paid = totals(paid);
    if (vote) tell(`Voting with ${vote.strategy}…`);
    if (vote?.lacksSteps) {
      note(`The replies have no steps, so ${vote.strategy} can repair none.`,
        !steps.checked && "Request steps and ask again", () => (steps.checked = true));
    }
    if (wave) {
      this.#arrivals = logRow(`${wave.role} × ${wave.size}`);
      tell(`Waiting for ${wave.role}…`);
    }
    if (chain) {
      const parent = chain.parent && h("span.quiet", {}, `${chain.parent} → `);
      const answer = h("bdi", {}, chain.answer);
      this.#arrivals?.append(h("span.arrival", { title: `chain ${chain.id}` }, parent, answer));
    }
    if (round) logRow(`round ${round.number}`, h(`span.label.${round.label}`, {}, round.label));
    if (retry) {
      logRow("retry", h("span.message.medium", {}, retry));
      tell(retry, "medium");
    }
    const [choice] = choices ?? [];
    if (choice) reply.append(choice.delta?.content || choice.delta?.refusal || "");
    this.#finish = choice?.finish_reason ?? this.#finish;
  }

  #end(facts) {
    log.open = false;
    if (facts.view) return showVote(facts.view, totals(facts));
    note(showPassed(facts.reason, totals(facts), flawOf(this.#finish)), "Vote on it", () => (route.value = "vote"));
    for (const text of facts.notes ?? []) note(text);
  }

  /** Unless the server itself ended the stream, more may have been paid than the page has heard. */
  #fail(message, stopped, billIsWhole) {
    const paid = this.paid ? `Paid: ${billIsWhole ? "" : "at least "}${spending(this.paid)}.`
      : billIsWhole ? "Nothing was paid." : stopped || this.#hasBegun ? "The calls under way may be billed." : "";
    tell(`${stopped ? "Stopped." : message} ${paid}`.trim(), stopped ? "quiet" : "wrong");
  }
}

async function askAbout(text) {
  running = new Run();
  tryAgain = () => form.requestSubmit();
  begin(text);
  tell("Waiting for the model…");
  showRunning(true);
  // From here PageDown scrolls the result, and the next Tab reaches Stop.
  result.focus();
  const ticking = setInterval(() => running.tick(), 250);
  running.tick();
  await running.ask(text);
  clearInterval(ticking);
  running = null;
  const isWatching = result.contains(document.activeElement);
  if (document.activeElement === stop) result.focus();
  showRunning(false);
  if (isWatching) result.scrollIntoView({ block: "nearest" });
}

function showRunning(is) {
  for (const button of [ask, lookup.querySelector("button")]) button.setAttribute("aria-disabled", is);
  waiting.hidden = !is;
}

// A stored request.

function textOf({ content }) {
  return Array.isArray(content) ? content.map((part) => part.text ?? `[${part.type}]`).join("\n") : content ?? "";
}

async function openStored() {
  const id = lookup.elements.request.value.trim();
  tryAgain = () => lookup.requestSubmit();
  begin("", id);
  tell("Opening…");
  const own = results;
  try {
    const response = await call(`traces/${encodeURIComponent(id)}?view`);
    const kept = await response.json().catch(brokenOff);
    if (own !== results) return;
    showStored(kept);
    result.focus();
  } catch (error) {
    if (own !== results) return;
    link.hidden = true;
    tell(error.message, "wrong");
  }
}

function showStored(kept) {
  const messages = kept.messages ?? [];
  begin(textOf(messages.findLast(({ role }) => role === "user") ?? {}), kept.id);
  for (const message of messages) logRow(message.role, h("span.message", { dir: "auto" }, textOf(message)));
  logRow("time", kept.time);
  log.open = false;
  reply.append(kept.reply ?? "", kept.tool_calls?.length ? JSON.stringify(kept.tool_calls) : "");
  const isWhole = "reply" in kept;
  if (kept.view) showVote(kept.view, kept);
  else if (kept.error) showFailed(kept);
  else if (kept.route === "pass") note(showPassed(kept.reason, kept, isWhole && flawOf(kept.finish_reasons?.[0])));
  else tell(`Voted on, for ${spending(kept)}.`);
  if (kept.view && kept.error) showFailed(kept);
  if (!isWhole) note("Its text was too large to keep.");
}

function showFailed(kept) {
  const what = kept.error === "client_left" ? "It was stopped, or its client left, before it ended."
    : `It failed. ${kept.message ?? `The cause was: ${kept.error.replaceAll("_", " ")}.`}`;
  tell(`${what} ${kept.calls ? `Paid: ${spending(kept)}.` : "Nothing was paid."}`, "wrong");
  if (reply.textContent) note("The reply below is only the part that had been sent.");
}

// The controls.

function explain() {
  const { about, hasEffort } = strategy.selectedOptions[0].dataset;
  strategy.disabled = steps.disabled = route.value === "pass";
  effort.disabled = strategy.disabled || hasEffort === undefined;
  document.getElementById("about").textContent = strategy.disabled ? "One call to the model, with no vote."
    : effort.disabled ? about : `${about} A higher effort draws more before it stops.`;
}

// The second click of a double click would pay again, or land on Stop.
addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
  if (running) result.focus();
}, { capture: true });

form.addEventListener("change", explain);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (running) return;
  if (/[^\s\p{Cf}]/u.test(question.value)) return askAbout(question.value);
  question.setCustomValidity("Type a question first.");
  question.reportValidity();
});
question.addEventListener("input", () => question.setCustomValidity(""));
question.addEventListener("keydown", ({ key, ctrlKey, metaKey, repeat }) => {
  if (key === "Enter" && (ctrlKey || metaKey) && !repeat) form.requestSubmit();
});
key.addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  tryAgain();
});
stop.addEventListener("click", () => running?.stop());
lookup.addEventListener("submit", (event) => {
  event.preventDefault();
  if (!running) openStored();
});

explain();
lookup.elements.request.value = new URLSearchParams(location.search).get("trace") ?? "";
if (lookup.elements.request.value) openStored();
})();
