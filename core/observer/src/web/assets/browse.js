// A long list that is filtered and paged by the observer, and whose rows open onto another.

import { find, h, show } from "./dom.js";
import { count } from "./format.js";
import { empty, notice } from "./parts.js";
import { poll } from "./poll.js";

/** @import { Slice } from "./api.js" */
/** @typedef {(key: string, name: string) => Element} Opener Makes the button that opens a row. */
/** @typedef {{key: string, name: string, skip: string}} Opened The row whose parts are shown. */

const TYPING_MS = 150;

/** @param {Slice<unknown>} slice */
function pager({ skip, size, total, rows }) {
  /** @type {(label: string, to: number, isPossible: boolean) => Element} */
  const button = (label, to, isPossible) => h("button", { "data-skip": to, disabled: !isPossible }, label);
  return (
    total > size &&
    h(
      "div",
      "pager",
      h("span", "", `${count(skip + 1)}–${count(skip + rows.length)} of ${count(total)}`),
      button("First", 0, skip > 0),
      button("Previous", skip - size, skip > 0),
      button("Next", skip + size, skip + size < total),
      button("Last", total - 1, skip + size < total),
    )
  );
}

/** @type {(area: HTMLElement, act: (data: DOMStringMap) => void) => void} */
function onButton(area, act) {
  area.addEventListener("click", ({ target }) => {
    const button = target instanceof Element && target.closest("button");
    if (button) act(button.dataset);
  });
}

/**
 * @template Row, Part
 * @param {object} options
 * @param {string} options.list The panel's id, and the route of its rows.
 * @param {string} options.detail The route of one row's parts.
 * @param {string} options.parameter Which names the row to that route.
 * @param {(rows: Row[], opener: Opener) => Element} options.showRows
 * @param {(parts: Part[]) => Element} options.showParts
 * @param {() => Element} options.showNone
 */
export function browse({ list, detail, parameter, showRows, showParts, showNone }) {
  const [listArea, detailArea] = [find(`#${list} .list`), find(`#${list} .detail`)];
  const input = /** @type {HTMLInputElement} */ (find(`#${list} input`));
  let [skip, typing] = ["0", 0];
  /** @type {Opened | null} */
  let open = null;

  /** @type {Opener} */
  const opener = (key, name) =>
    h("button", { class: "opener", title: name, "data-key": key, "data-name": name, "aria-expanded": String(key === open?.key) }, name);

  const refreshList = poll(
    () => `api/${list}?${new URLSearchParams({ filter: input.value, skip })}`,
    (/** @type {Slice<Row>} */ slice) => {
      const none = input.value ? empty(`Nothing has “${input.value}” in its name.`) : showNone();
      const warnings = (slice.warnings ?? []).map((warning) => notice("warn", warning));
      show(listArea, h("div", "", ...warnings), slice.total ? showRows(slice.rows, opener) : none, pager(slice));
    },
  );
  const refreshDetail = poll(
    () => open && `api/${detail}?${new URLSearchParams({ [parameter]: open.key, skip: open.skip })}`,
    (/** @type {Slice<Part>} */ slice) => {
      const title = h("h3", "", h("span", "faint", `${detail} of `), open?.name ?? null);
      const parts = slice.total ? showParts(slice.rows) : empty(`It has no ${detail}, or is gone.`);
      show(detailArea, h("header", "", title, h("button", "", "Close")), parts, pager(slice));
    },
  );

  /** @param {Opened | null} row */
  function choose(row) {
    open = row;
    if (!open) show(detailArea);
    refreshList();
    refreshDetail();
  }

  input.addEventListener("input", () => {
    skip = "0";
    clearTimeout(typing);
    typing = setTimeout(refreshList, TYPING_MS);
  });
  onButton(listArea, ({ key, name = "", skip: to = "0" }) => {
    if (key !== undefined) return choose(key === open?.key ? null : { key, name, skip: "0" });
    skip = to;
    refreshList();
  });
  onButton(detailArea, ({ skip: to }) => choose(open && to !== undefined ? { ...open, skip: to } : null));
}
