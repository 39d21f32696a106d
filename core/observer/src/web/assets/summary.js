// The top of the page: who is answering, what is wrong, and the main figures.

import { latest } from "./chart.js";
import { find, h, show } from "./dom.js";
import { count, duration, rate } from "./format.js";
import { badge, health, notice } from "./parts.js";

/** @import { Overview } from "./api.js" */
/** @import { Child } from "./dom.js" */

/** @type {(title: string, figure: string, remark: Child) => Element} */
const tile = (title, figure, remark) =>
  h("div", "", h("dt", "", title), h("dd", "figure", figure), h("dd", "remark", remark));

/** @param {Overview} overview */
function notices({ quorum, brokers, moves }) {
  const leader = quorum.members.find((member) => member.leads && !member.is_self);
  const silent = brokers.filter((broker) => broker.problem !== null).map((broker) => broker.id);
  return [
    quorum.problem !== null &&
      notice("bad", `Brokers, topics and moves may be out of date: ${quorum.problem}.`),
    quorum.problem === null &&
      leader !== undefined &&
      notice(
        "info",
        `This observer follows ${leader.id} at ${leader.address}. ` +
          "Only the leader's page has the topics' rates and sizes, and the balancer's reasons.",
      ),
    silent.length > 0 &&
      notice("warn", `The totals leave out what did not answer: broker ${silent.join(", ")}.`),
    moves.problem !== null && notice("warn", `The balancer failed, and keeps trying: ${moves.problem}.`),
  ];
}

/** @param {Overview} overview */
export function showSummary(overview) {
  const { cluster_id, quorum, census, brokers, history, moves } = overview;
  const self = quorum.members.find((member) => member.is_self);
  show(
    find("#identity"),
    h("span", "", cluster_id ? "Cluster " : "No cluster yet", h("b", "", cluster_id)),
    h("span", "", "Observer ", h("b", "", self?.id ?? null), ` ${quorum.role}, term ${quorum.term}`),
  );
  show(find("#notices"), ...notices(overview));

  const now = latest(history);
  const down = brokers.filter((broker) => broker.state === "down").length;
  const standing = down ? badge("bad", `${down} down`) : badge("good", "all up");
  show(
    find("#summary"),
    tile("Brokers", `${brokers.length - down} of ${brokers.length}`, brokers.length ? standing : "none yet"),
    tile("Partitions", count(census.partitions), health({ ...census, moving: 0 })),
    tile("Produced", rate(now?.bytes_in ?? null), `${count(now?.requests ?? null)} requests/s`),
    tile("Fetched", rate(now?.bytes_out ?? null), "by clients"),
    tile("Produce p99", duration(now?.produce_p99 ?? null), `median ${duration(now?.produce_p50 ?? null)}`),
    tile("Moving", count(census.moving), moves.paused ? badge("warn", "balancer paused") : "between brokers"),
  );
}
