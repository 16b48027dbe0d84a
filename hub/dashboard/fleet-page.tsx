import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { PHASES } from "../../lib/model/report.ts";
import { countOf } from "../../lib/model/text.ts";
import { fleetLink } from "./address.ts";
import { readList, useLoaded } from "./api.ts";
import { Attention } from "./attention.tsx";
import { Grid } from "./grid.tsx";
import { layOut } from "./grid-layout.ts";
import { useLive } from "./live.ts";
import { Badge, Failure, Page } from "./parts.tsx";

export function FleetPage({ query }: { query: URLSearchParams }): VNode {
  const filters = Object.fromEntries(query);
  const { set, region, cluster, cause = "", colour } = filters;
  const live = useLive(["stacks", "status"], { set, region, cluster });
  const choices = useLoaded(readChoices, live.connections);
  // Only the hub knows a stack's cause.
  const withCause = useLoaded((signal) => readUids(cause, signal), cause && `${cause} ${live.stackChanges}`);
  const layout = useMemo(
    () => live.stacks && layOut(live.stacks, filters, cause === "" ? undefined : (withCause.value ?? new Set())),
    [live.stacks, query, withCause.value],
  );
  const change = (name: string, value: string): void => location.replace(fleetLink({ ...filters, [name]: value }));
  const select = (name: string, label: string, values: readonly string[], none = "All"): VNode => (
    <label>
      {label}
      <select value={filters[name] ?? ""} onChange={({ currentTarget }) => change(name, currentTarget.value)}>
        <option value="">{none}</option>
        {[...new Set([...values, filters[name] ?? ""])].map((value) => value !== "" && <option>{value}</option>)}
      </select>
    </label>
  );
  const revisions = (live.status?.versions ?? []).flatMap(({ revision }) => revision ?? []).sort((a, b) => b - a);
  return (
    <Page title="Fleet" live={live}>
      {live.status && <Attention status={live.status} />}
      <form class="filters" aria-label="Filters" onSubmit={(event) => event.preventDefault()}>
        <label>
          Customer
          <input
            type="search"
            value={filters.customer ?? ""}
            onInput={({ currentTarget }) => change("customer", currentTarget.value)}
          />
        </label>
        {select("set", "Set", choices.value?.sets ?? [])}
        {select("region", "Region", choices.value?.regions ?? [])}
        {select("cluster", "Cluster", choices.value?.clusters ?? [])}
        {select("phase", "Phase", PHASES)}
        {select("revision", "Revision", revisions.map(String))}
        {select("colour", "Colour by", ["revision"], "phase")}
        <label class="check">
          <input
            type="checkbox"
            checked={filters.drifted === "true"}
            onChange={({ currentTarget }) => change("drifted", currentTarget.checked ? "true" : "")}
          />
          Drifted
        </label>
        {query.size > 0 && <a href="#/">{cause === "" ? "Clear" : "Only one cause is shown. Clear"}</a>}
      </form>
      <Failure of={live.link.state === "live" ? withCause.error : undefined} />
      {layout && (
        <>
          <p class="legend">
            <span>
              {countOf(layout.stacks, "stack")} of {countOf(layout.customers, "customer")}
            </span>
            {colour === "revision" ? (
              <>
                <span class="badge age-0">each set's newest applied</span>
                <span class="badge age-1">the one before</span>
                <span class="badge age-2">older</span>
              </>
            ) : (
              [...PHASES, "Drifted"].map((state) => <Badge state={state} />)
            )}
          </p>
          {layout.stacks > 0 && <Grid layout={layout} isByRevision={colour === "revision"} />}
          {layout.stacks === 0 && query.size === 0 && (
            <p class="faint">"stackfleet init" writes a first program and its manifests.</p>
          )}
        </>
      )}
    </Page>
  );
}

async function readChoices(signal: AbortSignal): Promise<Record<"sets" | "regions" | "clusters", string[]>> {
  const [sets, clusters] = await Promise.all([
    readList<{ name: string }>("sets", "", signal),
    readList<{ name: string; region: string }>("clusters", "", signal),
  ]);
  return {
    sets: sets.map(({ name }) => name),
    regions: clusters.map(({ region }) => region).sort(),
    clusters: clusters.map(({ name }) => name),
  };
}

async function readUids(cause: string, signal: AbortSignal): Promise<Set<string>> {
  const query = new URLSearchParams({ cause, fields: "uid" }).toString();
  return new Set(cause === "" ? [] : (await readList<{ uid: string }>("stacks", query, signal)).map(({ uid }) => uid));
}
