"use strict";

async function drawCharts() {
  const config = {
    displaylogo: false,
    scrollZoom: false,
    modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
  };
  const config3d = { ...config, modeBarButtons: [["toImage", "zoom3d", "pan3d", "tableRotation", "resetCameraDefault3d"]] };
  for (const chart of document.querySelectorAll(".chart")) {
    const { data, layout } = JSON.parse(chart.nextElementSibling.textContent);
    await Plotly.newPlot(chart, data, layout, layout.scene ? config3d : config);
  }
  document.body.dataset.drawn = "true";
}

drawCharts();
