// A line chart of the last few minutes. Its legend has the latest values, or those under the pointer.

import { find, h, show, svg } from "./dom.js";
import { ago } from "./format.js";
import { empty } from "./parts.js";

/** @import { Point } from "./api.js" */
/** @typedef {[key: keyof Point, label: string]} Series */

const [HEIGHT, TOP, BOTTOM, LEFT, RIGHT] = [168, 8, 22, 66, 6];
/** Points further apart than this have a time between them when nobody was looking. */
const GAP_SECONDS = 8;

/**
 * A round step, of which at most four reach `highest`.
 * @param {number} highest
 */
function stepFor(highest) {
  const power = 10 ** Math.floor(Math.log10(highest / 4));
  return power * ([1, 2, 2.5, 5].find((factor) => 4 * factor * power >= highest) ?? 10);
}

/**
 * The unbroken stretches of one series, as ages and values.
 * @param {Point[]} points
 * @param {keyof Point} key
 */
function stretches(points, key) {
  /** @type {[number, number][][]} */
  const all = [];
  let lastAge = Infinity;
  for (const { age, [key]: value } of points) {
    if (value === null) continue;
    if (lastAge - age > GAP_SECONDS) all.push([]);
    all.at(-1)?.push([age, value]);
    lastAge = age;
  }
  return all;
}

/**
 * @param {string} panel
 * @param {object} options
 * @param {Series[]} options.series The first is also shaded.
 * @param {import("./format.js").Format} options.format
 * @param {number} options.least The lowest that the top of the scale may be.
 * @param {string} options.idle What to say when no point has a value.
 * @returns {(points: Point[]) => void}
 */
export function chart(panel, { series, format, least, idle }) {
  const [plot, legend] = [find(`${panel} .plot`), find(`${panel} .legend`)];
  /** @type {Point[]} */
  let points = [];
  /** @type {number | null} */
  let pointer = null;

  /** @param {Point | undefined} point */
  function showLegend(point) {
    const entries = series.map(([key, label], at) => {
      const line = svg("path", { class: `line series-${at}`, d: "M1 4H19" });
      const sample = svg("svg", { width: 20, height: 8, "aria-hidden": true }, line);
      return h("li", "", sample, label, h("b", "", format(point?.[key] ?? null)));
    });
    show(legend, ...entries);
  }

  function draw() {
    const values = points.flatMap((point) => series.flatMap(([key]) => point[key] ?? []));
    if (!values.length) {
      showLegend(undefined);
      return show(plot, empty(points.length ? idle : "Waiting for figures from the brokers."));
    }
    const width = plot.clientWidth;
    const span = [60, 120, 180].find((seconds) => seconds >= (points[0]?.age ?? 0)) ?? 300;
    const highest = Math.max(least, ...values);
    const step = stepFor(highest);
    const steps = Math.ceil(highest / step);
    /** @param {number} age */
    const x = (age) => LEFT + (width - LEFT - RIGHT) * (1 - Math.min(age / span, 1));
    /** @param {number} value */
    const y = (value) => TOP + (HEIGHT - TOP - BOTTOM) * (1 - value / (step * steps));

    const levels = Array.from({ length: steps + 1 }, (_, at) => at * step).flatMap((value) => [
      svg("path", { class: "rule", d: `M${LEFT} ${Math.round(y(value)) + 0.5}H${width - RIGHT}` }),
      svg("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, value ? format(value) : "0"),
    ]);
    const times = [
      svg("text", { x: x(span), y: HEIGHT - 4 }, ago(span)),
      svg("text", { x: x(0), y: HEIGHT - 4, "text-anchor": "end" }, "now"),
    ];
    const lines = series.flatMap(([key], at) =>
      stretches(points, key).flatMap((stretch) => {
        const corners = stretch.map(([age, value]) => `${x(age).toFixed(1)} ${y(value).toFixed(1)}`);
        // The step of no length makes a dot of a lone point.
        const d = `M${corners.join("L")}h0`;
        const shade = svg("path", { class: "shade", d: `${d}V${y(0)}H${x(stretch[0]?.[0] ?? 0)}Z` });
        return [at === 0 && shade, svg("path", { class: `line series-${at}`, d })];
      }),
    );

    /** @param {Point} point */
    const distance = (point) => Math.abs(x(point.age) - (pointer ?? 0));
    const pointed = pointer === null ? null : points.reduce((a, b) => (distance(a) < distance(b) ? a : b));
    const cursor = pointed && [
      svg("path", { class: "cursor", d: `M${x(pointed.age)} ${TOP}V${y(0)}` }),
      svg("text", { x: x(span / 2), y: HEIGHT - 4, "text-anchor": "middle" }, `at ${ago(pointed.age)}`),
    ];
    showLegend(pointed ?? latest(points));
    const label = `${series.map(([, name]) => name).join(", ")}: at most ${format(Math.max(...values))}`;
    const frame = { width, height: HEIGHT, role: "img", "aria-label": label };
    show(plot, svg("svg", frame, ...levels, ...times, ...lines, ...(cursor ?? [])));
  }

  plot.addEventListener("pointermove", (event) => {
    pointer = event.clientX - plot.getBoundingClientRect().left;
    draw();
  });
  plot.addEventListener("pointerleave", () => {
    pointer = null;
    draw();
  });
  new ResizeObserver(draw).observe(plot);
  return (history) => {
    points = history;
    draw();
  };
}

/**
 * The last point, unless it is too old to pass for the present.
 * @param {Point[]} points
 */
export function latest(points) {
  const last = points.at(-1);
  return last && last.age < GAP_SECONDS ? last : undefined;
}
