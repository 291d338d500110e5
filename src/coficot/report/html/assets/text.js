// A payload's text: strings, and formulas by their index.

const MATHML = "http://www.w3.org/1998/Math/MathML";
const ELEMENTS = new Set(`math menclose mfrac mi mmultiscripts mn mo mover mpadded mphantom
  mprescripts mroot mrow mspace msqrt mstyle msub msubsup msup mtable mtd mtext mtr munder
  munderover`.split(/\s+/));
const ATTRIBUTES = new Set(`accent accentunder columnspan depth display displaystyle form height
  largeop linethickness lspace mathvariant maxsize minsize movablelimits notation rspace
  scriptlevel stretchy symmetric voffset width`.split(/\s+/));

function rich(payload, index) {
  const pieces = payload.texts[index];
  const isBlock = (piece) =>
    typeof piece === "number" && payload.formulas[piece][1].startsWith('<math display="block"');
  return h("span.rich", { dir: "auto" }, pieces.map((piece, at) => {
    if (typeof piece === "number") return formula(...payload.formulas[piece], isBlock(piece));
    // A displayed formula brings its own line breaks.
    const text = isBlock(pieces[at - 1]) ? piece.trimStart() : piece;
    return isBlock(pieces[at + 1]) ? text.trimEnd() : text;
  }));
}

function formula(source, mathml, block) {
  const inert = new DOMParser().parseFromString(mathml, "text/html");
  const drawn = copied(inert.body.firstChild);
  return h(block ? "span.formula.block" : "span.formula", {}, drawn, h("span.tex", {}, source));
}

/** The converter's output derives from a model's text, so only layout is let through. */
function copied(node) {
  if (node.namespaceURI !== MATHML) return node.textContent;
  const copy = document.createElementNS(MATHML, ELEMENTS.has(node.localName) ? node.localName : "mrow");
  for (const { name, value } of node.attributes) {
    if (name === "data-style") copy.style.cssText = value;
    else if (ATTRIBUTES.has(name)) copy.setAttribute(name, value);
  }
  copy.append(...[...node.childNodes].map(copied));
  return copy;
}
