import { render, type VNode } from "preact";
import { useState } from "preact/hooks";
import { useAddress, type Address } from "./address.ts";
import { ClustersPage } from "./clusters-page.tsx";
import { FleetPage } from "./fleet-page.tsx";
import { Failure } from "./parts.tsx";
import { RolloutPage, RolloutsPage } from "./rollout-pages.tsx";
import { signIn, signOut, useSession } from "./session.ts";
import { StackPage } from "./stack-page.tsx";

const PAGES = { "": "Fleet", rollouts: "Rollouts", clusters: "Clusters" };

function App(): VNode {
  const address = useAddress();
  const session = useSession();
  if (session !== "signed-in") return <SignIn wasRefused={session === "refused"} />;
  return (
    <>
      <header>
        <strong>stackfleet</strong>
        <nav aria-label="Pages">
          {Object.entries(PAGES).map(([page, title]) => (
            <a href={`#/${page}`} aria-current={page === address.page ? "page" : undefined}>
              {title}
            </a>
          ))}
        </nav>
        <button onClick={() => signOut("signed-out")}>Sign out</button>
      </header>
      {pageAt(address)}
    </>
  );
}

function pageAt({ page, name, query }: Address): VNode {
  if (page === "clusters") return <ClustersPage />;
  if (page === "stacks" && name !== "") return <StackPage key={name} id={name} />;
  if (page !== "rollouts") return <FleetPage query={query} />;
  return name === "" ? (
    <RolloutsPage />
  ) : (
    <RolloutPage key={name} set={name} id={Number(query.get("id")) || undefined} />
  );
}

function SignIn({ wasRefused }: { wasRefused: boolean }): VNode {
  const [given, setGiven] = useState("");
  const submit = (event: Event): void => {
    event.preventDefault();
    signIn(given);
  };
  return (
    <main class="sign-in">
      <h1>Sign in to stackfleet</h1>
      <Failure of={wasRefused ? "The hub refused that token." : undefined} />
      <form onSubmit={submit}>
        <label>
          Token
          <input type="password" required autofocus onInput={({ currentTarget }) => setGiven(currentTarget.value)} />
        </label>
        <button class="primary">Sign in</button>
      </form>
      <p class="faint">It is in the config.yaml that the hub wrote. It is kept until you close this tab.</p>
    </main>
  );
}

render(<App />, document.body);
