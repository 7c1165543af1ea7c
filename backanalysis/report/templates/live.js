"use strict";

let shownBody = "";

async function refresh() {
  try {
    const response = await fetch("body", { cache: "no-store" });
    if (!response.ok) throw new Error(response.statusText);
    const body = await response.text();
    document.getElementById("offline").hidden = true;
    if (body !== shownBody) {
      shownBody = body;
      document.querySelectorAll(".chart").forEach((chart) => Plotly.purge(chart));
      document.querySelector("main").innerHTML = body;
      await drawCharts();
    }
  } catch {
    document.getElementById("offline").hidden = false;
  }
  setTimeout(refresh, 2000);
}

setTimeout(refresh, 2000);
