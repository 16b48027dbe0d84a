import { FleetError } from "../../lib/model/errors.ts";
import type { JsonObject } from "../../lib/model/json.ts";
import { sortedBy } from "../../lib/model/order.ts";
import { FILTERS, type FilterFlags } from "../filters.ts";
import type { GlobalFlags } from "../flags.ts";
import { columnLines, type Column } from "../output/columns.ts";
import { isDataFormat, printData, printEvent, type Format } from "../output/data.ts";
import { printNote, writeLines } from "../output/terminal.ts";
import { withHub, type Hub } from "./hub.ts";
import { absencesOf, warnOfUnknownNames } from "./names.ts";
import { watch } from "./watch.ts";

export interface GetFlags extends GlobalFlags, FilterFlags {
  output?: Format;
  watch?: boolean;
}

interface Kind<T> {
  noun: string;
  filters: readonly (keyof FilterFlags)[];
  fetch(hub: Hub, names: string[], flags: FilterFlags): Promise<T[]>;
  nameOf: (item: T) => string;
  /** Where several may have one name. */
  keyOf?: (item: T) => string;
  /** Without what changes by the clock alone, which a watch does not report. */
  gist?: (item: T) => T;
  view: (item: T) => JsonObject;
  columns: Column<T>[];
}

export function listing<T>(kind: Kind<T>): (name: string | undefined, flags: GetFlags) => Promise<void> {
  return async (name, flags) => {
    const filters = FILTERS.filter((filter) => flags[filter] !== undefined);
    const unfit = filters.find((filter) => !kind.filters.includes(filter));
    if (unfit !== undefined) {
      const fitting = kind.filters.map((filter) => `--${filter}`).join(", ");
      throw new FleetError("invalid", `--${unfit} does not apply to ${kind.noun}s. Their filters: ${fitting}.`);
    }
    await withHub(flags.context, async (hub) => {
      await warnOfUnknownNames(hub, flags);
      const read = async (): Promise<T[]> =>
        sortedBy(await kind.fetch(hub, name === undefined ? [] : [name], flags), kind.nameOf);
      if (flags.watch) return printChanges(kind, watch(read), flags.output);
      const items = await read();
      const matching = filters.length > 0 ? " that match the filters" : "";
      if (name !== undefined && items.length === 0) {
        const [absence] = await absencesOf(hub, kind.noun === "rollout" ? "set" : kind.noun, [name]);
        const otherwise = `"${name}" is not among the ${kind.noun}s${matching}. See "stackfleet get ${kind.noun}s".`;
        throw new FleetError("not-found", absence ?? otherwise);
      }
      if (isDataFormat(flags.output)) return printData(flags.output, items.map(kind.view));
      if (items.length === 0) printNote(`There are no ${kind.noun}s${matching}.`);
      else await writeLines(columnLines(process.stdout, kind.columns, items, flags.output === "wide"));
    });
  };
}

/** Prints all of the first list, then what differs in each. One that has left the list is printed a last time. */
async function printChanges<T>(kind: Kind<T>, lists: AsyncIterable<T[]>, format: Format | undefined): Promise<void> {
  const { keyOf = kind.nameOf, gist = (item: T): T => item } = kind;
  let earlier = new Map<string, { item: T; state: string }>();
  let earlierTitles: string | undefined;
  for await (const items of lists) {
    const stateOf = (item: T): string => JSON.stringify(kind.view(gist(item)));
    const current = new Map(items.map((item) => [keyOf(item), { item, state: stateOf(item) }]));
    const isNews = (item: T): boolean => earlier.get(keyOf(item))?.state !== current.get(keyOf(item))?.state;
    const gone = [...earlier].filter(([name]) => !current.has(name)).map(([, { item }]) => item);
    if (isDataFormat(format)) {
      for (const item of items.filter(isNews)) await printEvent(format, kind.view(item));
      for (const item of gone) await printEvent(format, { ...kind.view(item), gone: true });
    } else {
      const [titles = "", ...rows] = columnLines(process.stdout, kind.columns, items, format === "wide");
      const news = rows.filter((_row, index) => isNews(items[index] as T));
      // The titles come again when the columns have moved.
      if (news.length > 0 && titles !== earlierTitles) news.unshift((earlierTitles = titles));
      await writeLines([...news, ...gone.map((item) => `${keyOf(item)}  (gone)`)]);
    }
    earlier = current;
  }
}
