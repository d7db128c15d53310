"use strict";
// Unpacks the report's charts, takes each event to its chart, and opens all for printing.
async function unpacked(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

const drawn = Promise.all(
  [...document.querySelectorAll(".chart")].map(async (figure) => {
    const data = await unpacked(figure.querySelector("script").textContent);
    figure.chart = new Chart(figure);
    figure.chart.setData(data);
  }),
);

document.addEventListener("click", async ({ target }) => {
  const link = target.closest("a[data-start]");
  if (!link) return;
  await drawn;
  const { chart } = document.querySelector(`${link.getAttribute("href")} .chart`);
  chart.showAround(Number(link.dataset.start), Number(link.dataset.end));
  setTimeout(() => chart.part("plot").focus({ preventScroll: true }));
});

let openedToPrint = [];
addEventListener("beforeprint", () => {
  openedToPrint = [...document.querySelectorAll("details:not([open])")];
  for (const details of openedToPrint) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of openedToPrint) details.open = false;
});
