"use strict";

const FLAT_TOOLS = ["toImage", "zoom2d", "pan2d", "resetScale2d"];
const SCENE_TOOLS = ["toImage", "zoom3d", "pan3d", "tableRotation", "resetCameraDefault3d"];

// Browsers print a WebGL canvas blank, so paper gets a still of the view as it was last turned.
async function takeStill(chart, size) {
  const still = chart.parentElement.querySelector(".still") ?? new Image();
  still.src = await Plotly.toImage(chart, { format: "png", scale: 2, ...size });
  still.className = "still";
  chart.before(still);
}

async function drawCharts() {
  const scenes = [];
  for (const chart of document.querySelectorAll(".chart")) {
    const { data, layout } = JSON.parse(chart.nextElementSibling.textContent);
    const modeBarButtons = [layout.scene ? SCENE_TOOLS : FLAT_TOOLS];
    await Plotly.newPlot(chart, data, layout, { displaylogo: false, scrollZoom: false, modeBarButtons });
    if (layout.scene && chart.querySelector("canvas")) scenes.push(chart);
  }
  for (const chart of scenes) {
    let pending;
    const size = { width: chart.clientWidth, height: chart.clientHeight }; // It has none during printing.
    await takeStill(chart, size);
    for (const change of ["plotly_relayout", "plotly_restyle"]) {
      chart.on(change, () => {
        clearTimeout(pending);
        pending = setTimeout(takeStill, 1000, chart, size);
      });
    }
  }
  document.body.dataset.drawn = "true";
}

drawCharts();
