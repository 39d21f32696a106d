// The heat map: a row for each broker, and a tile for each of its cores.

import { find, h, show } from "./dom.js";
import { UNKNOWN, bytes, count, counted, rate } from "./format.js";
import { badge, empty } from "./parts.js";

/** @import { Broker, Core, Member, Overview } from "./api.js" */

/** The percentages at which the shades begin, as in the scale in index.html. */
const SHADES = [5, 15, 30, 50, 75];
/** With more cores than this on a broker, a tile has room only for its figure. */
const ROOMY_CORES = 4;
const TONES = /** @type {const} */ ({ alive: "good", leaving: "info", stopping: "warn", down: "bad" });

/** @type {(core: Core, index: number) => Element} */
function tile({ busy, stuck, replicas, leaders }, index) {
  const percent = busy === null ? null : Math.round(busy * 100);
  const shade = stuck ? 5 : percent === null ? "unknown" : SHADES.filter((least) => percent >= least).length;
  const figure = stuck ? "stuck" : percent === null ? UNKNOWN : `${percent}%`;
  const title = `Core ${index}: ${figure} CPU, ${counted(replicas, "replica")}, leads ${count(leaders)}`;
  return h(
    "li",
    { class: `core heat-${shade}`, title },
    h("small", "", `core ${index}`),
    h("b", "", figure),
    h("small", "", `leads ${count(leaders)} of ${count(replicas)}`),
  );
}

/** @param {Broker} broker */
function row(broker) {
  const { id, address, rack, state, problem, cores } = broker;
  const about = h(
    "div",
    "about",
    h(
      "h3",
      "",
      `Broker ${id}`,
      problem === null ? badge(TONES[state], state) : badge("warn", "no figures"),
      broker.nearly_full && badge("warn", "disk nearly full"),
    ),
    h("p", "", address, rack !== null && ` · rack ${rack}`, broker.free_bytes !== null && ` · ${bytes(broker.free_bytes)} free`),
    h("p", "", problem ?? (state !== "down" && `${rate(broker.bytes_in)} in · ${rate(broker.bytes_out)} out`)),
  );
  return h("div", "broker", about, h("ul", cores.length > ROOMY_CORES ? "cores dense" : "cores", ...cores.map(tile)));
}

/** @param {Member} member */
function observer({ id, address, leads, votes, reachable }) {
  const role = leads ? "leads" : votes ? "follows" : "learns";
  return h("span", "", h("b", "", id), ` ${address} `, reachable === false ? badge("bad", "unreachable") : role);
}

/** @param {Overview} overview */
export function showBrokers({ brokers, quorum }) {
  const none = empty("No broker has joined. Start one with ", h("code", "", `broker ${quorum.address}`));
  show(find("#brokers .body"), ...(brokers.length ? brokers.map(row) : [none]));
  show(find("#observers"), h("span", "", "Observers"), ...quorum.members.map(observer));
}
