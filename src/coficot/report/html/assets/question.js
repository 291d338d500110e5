// The open question: its parcel is unpacked, and one strategy's trace is drawn.

const loaded = new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));
let drawings = 0;

async function unpacked(question) {
  const id = `parcel-${question.position}`;
  // A parcel is whole once something follows it.
  if (!byId(id)?.nextSibling) await loaded;
  const bytes = Uint8Array.from(atob(byId(id).textContent), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function drawMessage(...message) {
  drawings += 1;
  byId("question").replaceChildren(h("p.message", {}, message));
}

async function drawQuestion(question, result, linkTo) {
  const drawing = ++drawings;
  const parcel = await unpacked(question).catch(() => null);
  if (drawing !== drawings) return;
  if (!parcel) return drawMessage("This file is cut short or damaged; run coficot report again.");
  const pane = byId("question");
  const fromTab = document.activeElement.matches(".tabs a");
  const traceOf = ({ at }) => parcel.errors.slice(0, at).filter((error) => error === null).length;
  const tab = (other) => h("a", { href: linkTo(other), "aria-current": other === result && "true" },
    mark(other), " ", other.strategy,
    other.outcome !== "failed" && h("small", {}, counted(parcel.traces[traceOf(other)].tokens, "token")));
  const showTex = h("input", {
    type: "checkbox", checked: pane.classList.contains("show-tex"),
    onchange: () => pane.classList.toggle("show-tex"),
  });
  const body = h("");
  if (result.outcome === "failed") body.append(h("p.warning", {}, `Failed: ${parcel.errors[result.at]}`));
  else draw(body, parcel, { index: traceOf(result), rightKeys: parcel.rightKeys ?? undefined, question: false });
  pane.replaceChildren(h("", {},
    h("header", {},
      h("h2", {}, `Question ${question.id}`, severalSeeds && `, seed ${result.seed}`),
      parcel.gold !== null && h("span.gold", {}, h("span.quiet", {}, "Gold answer "), h("span.answer", {}, rich(parcel, parcel.gold))),
      h("label.quiet", {}, showTex, " TeX source")),
    h("p.question.prose", {}, rich(parcel, parcel.question)),
    h("nav.tabs", { "aria-label": "Strategies" }, question.results.filter(({ seed }) => seed === result.seed).map(tab)),
    body));
  if (fromTab) pane.querySelector(".tabs [aria-current]").focus();
  else pane.scrollTop = 0;
}
