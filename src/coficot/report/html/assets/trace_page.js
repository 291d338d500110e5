// The page of one trace. Its address names the open chain.

const payload = JSON.parse(document.getElementById("payload").textContent);
const main = document.querySelector("main");

function follow() {
  const chain = new URLSearchParams(location.hash.slice(1)).get("chain");
  draw(main, payload, { chain, onChain: (id) => history.replaceState(null, "", `#chain=${id}`) });
  if (chain) main.querySelector(".chain")?.scrollIntoView({ block: "nearest" });
}

document.querySelector(".tex-switch").addEventListener("change", () => main.classList.toggle("show-tex"));
addEventListener("hashchange", follow);
follow();
