// A payload's text: strings, and formulas by their index.

const MATHML = "http://www.w3.org/1998/Math/MathML";
const ELEMENTS = new Set(`math menclose mfrac mi mmultiscripts mn mo mover mpadded mphantom
  mprescripts mroot mrow mspace msqrt mstyle msub msubsup msup mtable mtd mtext mtr munder
  munderover`.split(/\s+/));
const ATTRIBUTES = new Set(`accent accentunder columnspan depth display displaystyle form height
  largeop linethickness lspace mathvariant maxsize minsize movablelimits notation rspace
  scriptlevel stretchy symmetric voffset width`.split(/\s+/));
const SIGNS = [..."=≈≠<>≤≥⇒→+−×⋅·"];
const SHORT_TEX = 16;
const WIDEST_EMS = 70;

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
  const parts = source.length > SHORT_TEX ? fitted(drawn) : [drawn];
  return h(`span.formula${block ? ".block" : ""}${parts ? "" : ".show-tex"}`, {}, parts, h("span.tex", {}, source));
}

/** Browsers never wrap a formula, so a wide one is cut before its signs, and each part shrinks to
 * fit. There are none if one would be too small to read: its TeX is then shown. */
function fitted(math) {
  const parts = emsOf(math) > 10 ? partsOf(math) : [math];
  for (const part of parts) {
    const ems = emsOf(part);
    if (ems > Math.min(innerWidth / 10, WIDEST_EMS)) return null;
    part.style.setProperty("--ems", Math.max(1.05 * ems, 1));
  }
  return parts.flatMap((part) => [part, h("wbr")]);
}

function partsOf(math) {
  const parts = [];
  for (const child of [...math.children]) {
    const followsTerm = ![...SIGNS, ..."([{,"].includes(parts.at(-1)?.lastChild.textContent);
    if (!parts.length || (child.localName === "mo" && SIGNS.includes(child.textContent) && followsTerm)) {
      if (parts.length) child.setAttribute("form", "infix");
      parts.push(math.cloneNode());
      if (math.hasAttribute("display")) parts.at(-1).setAttribute("displaystyle", "true");
      parts.at(-1).removeAttribute("display");
    }
    parts.at(-1).append(child);
  }
  return parts;
}

function emsOf(math) {
  const ruler = h("span.formula", { style: "position: fixed; width: max-content; font-size: 16px" }, math);
  document.body.append(ruler);
  const { width } = ruler.getBoundingClientRect();
  ruler.remove();
  return width / 16;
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
