// A list of cases to search, filter and step through, beside the chosen one.

import { adjust, link, setting } from "./address.js";
import { passes, wordsOf } from "./data.js";
import { fill, h, highlight } from "./dom.js";
import { number, sign, title } from "./format.js";

/** The list holds one page, however many cases there are. */
const PAGE_SIZE = 100;
const UNPICKED = { case: null, repeat: null, base_repeat: null };

/** @param {Item} item */
function isFlaky(item) {
  return item.results.some((result) => result.repeats?.flaky);
}

/** @param {Item} item @param {string[]} words */
function hasWords(item, words) {
  return words.every((word) => (item.text ??= [item.label, ...item.results.map(wordsOf)].join("\n").toLowerCase()).includes(word));
}

/** @param {Item} item @param {boolean} isChosen */
function row(item, isChosen) {
  const result = item.results.at(-1);
  const attributes = {
    class: `row ${item.kind}`,
    href: link({ ...UNPICKED, case: item.id }),
    "aria-current": isChosen && "true",
    tabindex: isChosen ? 0 : -1,
    "data-focus": isChosen && "case",
  };
  const tally = result?.repeats && `${passes(result)}/${result.repeats.runs.length}`;
  return h("a", attributes,
    sign(item.kind),
    h("span", "name", item.label.slice(0, 200)),
    isFlaky(item) ? h("span", "tag flaky", "flaky ", tally) : h("span", "muted", tally),
    h("span", "note", item.note()));
}

export class Explorer {
  /** The items that the filters let by. @type {Item[]} */
  #shown = [];
  #position = 0;
  #chips = h("div", { class: "chips", role: "group", "aria-label": "Filters" });
  #list = h("nav", { class: "list", "aria-label": "Cases" });
  #pager = h("div", "pager");
  #range = h("span", { class: "muted", role: "status" });
  #detail = h("article", { class: "detail", tabindex: 0, "aria-label": "Case" });
  #search = h("input", { type: "search", placeholder: "Search  ( / )", "aria-label": "Search" });
  #tags = h("select", { "aria-label": "Tag" });
  /** @type {string[]} */
  #tagNames;

  /**
   * @param {Item[]} items
   * @param {string[]} kinds In the order that their items are listed.
   */
  constructor(items, kinds) {
    /** @param {Item} item */
    const rank = (item) => 2 * kinds.indexOf(item.kind) - Number(isFlaky(item));
    this.kinds = kinds.filter((kind) => items.some((item) => item.kind === kind));
    this.items = items.toSorted((a, b) => rank(a) - rank(b));
    this.#tagNames = [...new Set(items.flatMap((item) => item.results.flatMap((result) => result.tags)))].sort();
    this.#search.addEventListener("input", () => adjust({ ...UNPICKED, q: this.#search.value }));
    this.#tags.addEventListener("change", () => adjust({ ...UNPICKED, tag: this.#tags.value }));
    const filters = h("div", "filters", h("div", "finder", this.#search, this.#tagNames.length > 0 && this.#tags), this.#chips);
    const side = h("div", "side", filters, this.#list, h("footer", "", this.#range, this.#pager));
    this.element = h("div", "explorer", side, this.#detail);
  }

  /** Shows what the address names. */
  update() {
    const focus = document.activeElement?.getAttribute("data-focus");
    const [query, tag, status, flaky, id] = ["q", "tag", "status", "flaky", "case"].map(setting);
    const words = query.toLowerCase().split(/\s+/).filter(Boolean);
    const found = this.items.filter((item) =>
      (!tag || item.results.some((result) => result.tags.includes(tag))) && hasWords(item, words));
    this.#shown = found.filter((item) => (!status || item.kind === status) && (!flaky || isFlaky(item)));
    this.#position = id ? this.#shown.findIndex((item) => item.id === id) : 0;
    if (this.#search.value !== query) this.#search.value = query;
    this.#showFilters(found, tag, status, flaky);
    this.#showList();

    const chosen = this.#shown[this.#position];
    const nothing = this.#shown.length > 0 ? `There is no case “${id}” here. ` : "No case matches. ";
    const reset = h("a", { href: link({ ...UNPICKED, q: null, tag: null, status: null, flaky: null }) }, "Show all cases");
    fill(this.#detail, chosen ? chosen.detail() : h("p", "empty", nothing, reset)).scrollTop = 0;
    highlight(this.#detail, words);
    if (focus) this.#focus(focus);
  }

  /** Takes the keys that move through the list. @param {KeyboardEvent} event */
  onKey(event) {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || target === this.#tags) return;
    const isInList = target === document.body || (target instanceof Node && this.#list.contains(target));
    if (target === this.#search) {
      if (key !== "Enter" && key !== "ArrowDown") return;
      this.#focus("case");
    } else if (key === "/") this.#search.select();
    else if (key === "j" || (isInList && key === "ArrowDown")) this.#step(1);
    else if (key === "k" || (isInList && key === "ArrowUp")) this.#step(-1);
    else return;
    event.preventDefault();
  }

  /** @param {number} distance */
  #step(distance) {
    const next = this.#shown[this.#position + distance];
    if (!next) return;
    // The next key may come before the address is read back.
    this.#position += distance;
    this.#focus("case");
    adjust({ ...UNPICKED, case: next.id });
  }

  /** @param {string} name */
  #focus(name) {
    const element = this.element.querySelector(`[data-focus="${name}"]`);
    if (element instanceof HTMLElement) element.focus({ preventScroll: true });
  }

  /** @param {Item[]} found @param {string} tag @param {string} status @param {string} flaky */
  #showFilters(found, tag, status, flaky) {
    /** @param {string} kind @param {Item[]} items @param {boolean} isOn @param {Record<string, string | null>} changes */
    const chip = (kind, items, isOn, changes) => h("button", {
      class: `chip ${kind}`,
      "aria-pressed": String(isOn),
      "data-focus": `chip-${kind}`,
      onclick: () => adjust({ ...UNPICKED, ...changes }),
    }, title(kind), " ", h("b", "", number(items.length)));
    fill(this.#chips,
      chip("all", found, !status && !flaky, { status: null, flaky: null }),
      this.kinds.map((kind) =>
        chip(kind, found.filter((item) => item.kind === kind), status === kind, { status: status === kind ? null : kind })),
      this.items.some(isFlaky) && chip("flaky", found.filter(isFlaky), Boolean(flaky), { flaky: flaky ? null : "1" }));
    // A suite may give every case a tag of its own. Search finds those beyond the menu.
    const offered = new Set(["", ...this.#tagNames.slice(0, 200), tag]);
    fill(this.#tags, [...offered].map((name) => Object.assign(h("option", "", name || "All tags"), { value: name })));
    this.#tags.value = tag;
  }

  #showList() {
    const start = Math.max(0, this.#position - (this.#position % PAGE_SIZE));
    const page = this.#shown.slice(start, start + PAGE_SIZE);
    const scrolled = this.#list.scrollTop;
    const rows = page.map((item, index) => row(item, start + index === this.#position));
    if (this.#position < 0 && rows[0]) rows[0].tabIndex = 0;
    fill(this.#list, rows).scrollTop = scrolled;
    rows[this.#position - start]?.scrollIntoView({ block: "nearest" });
    fill(this.#range, page.length > 0 ? `${number(start + 1)}–${number(start + page.length)} of ${number(this.#shown.length)}` : "0 cases");
    /** @param {string} label @param {Item | undefined} first */
    const turn = (label, first) => h("button", {
      disabled: !first,
      "data-focus": label,
      onclick: () => adjust({ ...UNPICKED, case: first?.id ?? null }),
    }, label);
    fill(this.#pager, this.#shown.length > PAGE_SIZE
      ? [turn("Previous", this.#shown[start - PAGE_SIZE]), turn("Next", this.#shown[start + PAGE_SIZE])]
      : h("span", "muted", h("kbd", "", "j"), " ", h("kbd", "", "k"), " next, previous"));
  }
}
