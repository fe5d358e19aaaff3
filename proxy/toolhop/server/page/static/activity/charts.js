// Small bar charts of traffic, latency and errors.

import { h, svg } from "../dom.js";
import { count, duration, moment, number } from "../format.js";

export function charts({ buckets, total }) {
  const { requests, errors } = total;
  return h(
    "div.charts",
    chart(buckets, {
      title: "Requests",
      figure: number(requests),
      series: { requests: "main" },
      describe: (bucket) => count(bucket.requests, "request"),
    }),
    chart(buckets, {
      title: "Latency",
      figure: duration(total.p50_seconds),
      remark: requests > 0 && `median · p95 ${duration(total.p95_seconds)}`,
      series: { p95_seconds: "faint", p50_seconds: "main" },
      describe: (bucket) =>
        `median ${duration(bucket.p50_seconds)}, p95 ${duration(bucket.p95_seconds)}`,
    }),
    chart(buckets, {
      title: "Errors",
      figure: number(errors),
      remark: requests > 0 && `${((100 * errors) / requests).toFixed(1)}% of requests`,
      series: { errors: "bad" },
      describe: (bucket) => count(bucket.errors, "error"),
    }),
  );
}

/** `series` maps a bucket's field to its bars' class. Later ones are drawn in front. */
function chart(buckets, { title, figure, remark, series, describe }) {
  const fields = Object.keys(series);
  const most =
    Math.max(...buckets.flatMap((bucket) => fields.map((field) => bucket[field] ?? 0))) || 1;
  const bar = (x, share, kind) =>
    svg("rect", { class: kind, x: x + 0.12, width: 0.76, y: 1 - share, height: share });
  const column = (bucket, x) =>
    svg(
      "g",
      {},
      svg("title", {}, `${moment(bucket.at)}: ${describe(bucket)}`),
      bar(x, 1, "track"),
      fields.map(
        (field) => bucket[field] > 0 && bar(x, Math.max(0.03, bucket[field] / most), series[field]),
      ),
    );
  const frame = { viewBox: `0 0 ${buckets.length} 1`, preserveAspectRatio: "none" };
  return h(
    "figure.card.chart",
    h("figcaption", h("h2", title), h("b", figure), h("small", remark)),
    svg("svg", { ...frame, role: "img", "aria-label": `${title} over time` }, buckets.map(column)),
    h("div.axis", h("small", buckets.length > 0 && moment(buckets[0].at)), h("small", "now")),
  );
}
