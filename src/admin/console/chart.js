// A live line chart in SVG, with a legend that shows the values under the pointer.
import { formatTime, createElement } from "./dom.js";

/** @param {string} tag @param {Record<string, string | number>} attributes */
function createSvgElement(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  return element;
}

/**
 * Returns the smallest round number at or above `value` whose half is also round.
 * @param {number} value
 */
function roundUpScale(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 3, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}

/**
 * @param {string} title
 * @param {{name: string, key: keyof TrafficCounts, tone: string}[]} series
 * @param {(value: number) => string} format
 * @param {number} minScale the minimum value of the top of the y axis
 */
export function createChart(title, series, format, minScale) {
  const svg = createSvgElement("svg", {
    viewBox: "0 0 100 100",
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": title,
  });
  const legend = createElement("div", { class: "legend" });
  const scale = createElement("div", { class: "scale" });
  const times = createElement("div", { class: "times" });
  /** @type {Point[]} */
  let points = [];
  let seconds = 60;
  /** @type {number | null} from 0 at the left edge to 1 at the right edge */
  let pointerPosition = null;

  function drawChart() {
    const scaleMax = roundUpScale(
      Math.max(minScale, ...points.flatMap((point) => series.map(({ key }) => point[key]))),
    );
    const missingCount = seconds - points.length;
    /** @param {number} i */
    const getX = (i) => (100 * (i + missingCount)) / (seconds - 1);
    const index =
      pointerPosition === null
        ? points.length - 1
        : Math.round(pointerPosition * (seconds - 1)) - missingCount;
    const selectedPoint = points[index];

    svg.replaceChildren(
      createSvgElement("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }),
    );
    for (const { key, tone } of [...series].reverse()) {
      if (!points.some((point) => point[key] > 0)) continue;
      const pathData = points
        .map((point, i) => `${i ? "L" : "M"}${getX(i)} ${100 - (100 * point[key]) / scaleMax}`)
        .join("");
      svg.append(
        createSvgElement("path", { class: `area ${tone}`, d: `${pathData}V100H${getX(0)}Z` }),
        createSvgElement("path", { class: `line ${tone}`, d: pathData }),
      );
    }
    if (pointerPosition !== null && selectedPoint)
      svg.append(createSvgElement("path", { class: "cursor", d: `M${getX(index)} 0V100` }));

    scale.replaceChildren(
      ...[scaleMax, scaleMax / 2, 0].map((value) => createElement("span", {}, format(value))),
    );
    times.replaceChildren(
      createElement("span", {}, `${seconds / 60} min ago`),
      createElement(
        "span",
        {},
        pointerPosition !== null && selectedPoint ? formatTime(selectedPoint.time) : "now",
      ),
    );
    legend.replaceChildren(
      ...series.map(({ name, key, tone }) =>
        createElement(
          "span",
          {},
          createElement("i", { class: tone }),
          `${name} `,
          createElement("b", {}, selectedPoint ? format(selectedPoint[key]) : "–"),
        ),
      ),
    );
  }

  svg.addEventListener("pointermove", (event) => {
    const { left, width } = svg.getBoundingClientRect();
    pointerPosition = (event.clientX - left) / width;
    drawChart();
  });
  svg.addEventListener("pointerleave", () => {
    pointerPosition = null;
    drawChart();
  });

  return {
    element: createElement(
      "figure",
      { class: "chart" },
      createElement("figcaption", {}, createElement("span", {}, title), legend),
      scale,
      svg,
      times,
    ),
    /** @param {Point[]} newPoints @param {number} spanSeconds in seconds */
    show(newPoints, spanSeconds) {
      points = newPoints;
      seconds = spanSeconds;
      drawChart();
    },
  };
}
