// The open question: its parcel is unpacked, and one strategy's trace is drawn.

const pane = byId("question");
const loaded = new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));
let drawings = 0;

async function unpacked(question) {
  const id = `parcel-${question.parcel}`;
  // A parcel is whole once something follows it.
  if (!byId(id)?.nextSibling) await loaded;
  const bytes = Uint8Array.from(atob(byId(id).textContent), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function drawMessage(...message) {
  drawings += 1;
  pane.replaceChildren(h("p.message", {}, message));
}

/** `rivals` are all strategies' results with this seed, and `viewing` goes to the viewer. */
async function drawQuestion(question, result, rivals, linkTo, viewing) {
  if (question.parcel === null) return drawMessage(`Question ${question.id} has not been tried.`);
  const drawing = ++drawings;
  const parcel = await unpacked(question).catch(() => null);
  if (drawing !== drawings) return;
  if (!parcel) return drawMessage("This file is cut short or damaged; run coficot report again.");
  const wasFocused = pane.contains(document.activeElement);
  const wasOnTab = document.activeElement.matches(".tabs a");
  const body = h("");
  pane.replaceChildren(h("", {},
    heading(question, result, parcel),
    h("p.question.prose", {}, rich(parcel, parcel.question)),
    h("nav.tabs", { "aria-label": "Strategies" }, rivals.map((own) =>
      h("a", { "data-strategy": own.strategy, "aria-current": own === result && "true" }, tab(own, parcel)))),
    body));
  linkTabs(linkTo);
  if (result.grade === "untried") body.append(h("p.warning", {}, `${result.strategy} has not tried this question.`));
  else if (result.grade === "failed") body.append(h("p.warning", {}, `Failed: ${parcel.errors[result.at]}`));
  else {
    const grades = { rightKeys: parcel.rightKeys ?? undefined, isRight: result.grade === "right" };
    draw(body, parcel, { index: traceOf(result, parcel), question: false, ...grades, ...viewing });
  }

  if (wasOnTab) return pane.querySelector(".tabs [aria-current]").focus();
  if (wasFocused) pane.focus({ preventScroll: true });
  for (const scrolled of [pane, window]) scrolled.scrollTo(0, 0);
  if (viewing.chain) pane.querySelector(".chain")?.scrollIntoView({ block: "nearest" });
}

/** A tab's link holds the filters, which may change while the question stays open. */
function linkTabs(linkTo) {
  for (const tab of pane.querySelectorAll(".tabs a")) tab.href = linkTo(tab.dataset.strategy);
}

const traceOf = ({ at }, parcel) => parcel.errors.slice(0, at).filter((error) => error === null).length;

function heading(question, { seed }, parcel) {
  const showTex = h("input", {
    type: "checkbox", checked: pane.classList.contains("show-tex"),
    onchange: () => pane.classList.toggle("show-tex"),
  });
  return h("header", {},
    h("h2", {}, "Question ", h("bdi", {}, question.id), severalSeeds && `, seed ${seed}`),
    parcel.gold !== null &&
      h("span.gold", {}, h("span.quiet", {}, "Gold answer "), h("span.answer", {}, rich(parcel, parcel.gold))),
    h("label.quiet.tex-switch", {}, showTex, " TeX source"));
}

function tab(result, parcel) {
  const trace = isCounted(result, "finished") && parcel.traces[traceOf(result, parcel)];
  const answer = trace && trace.answer !== null ? rich(parcel, trace.answer) : GRADES[result.grade][2];
  return [result.strategy,
    h("span.given", {}, mark(result), " ", answer),
    trace && h("small", {}, counted(trace.tokens, "token"))];
}
