// The payloads are written here after GitHub's and GitLab's documentation; neither service is called.
import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import path from "node:path";
import { after, it } from "node:test";
import { repositoryOf } from "../../hub/jobs/sources.ts";
import { reservePort } from "../../lib/platform/ports.ts";
import { TestRepository } from "../support/git.ts";
import { TestFleet } from "../support/hub-fleet.ts";
import { customer, stackSet } from "../support/manifests.ts";
import { eventually } from "../support/poll.ts";
import { startRedis } from "../support/services.ts";

const redis = await startRedis();
after(() => redis.stop());

const signed = (body: string, secret: string) => ({
  "x-hub-signature-256": `sha256=${createHmac("sha256", secret).update(body).digest("hex")}`,
});

it("a signed push rolls the new commit out with no wait for the poll, and any other is refused", async (test) => {
  const httpPort = await reservePort();
  const fleet = await TestFleet.start(test, redis.url, { eu1: "eu" }, { httpPort, webhookSecret: "shared" });
  const repository = new TestRepository(path.join(fleet.dir, "repository"));
  repository.commit({ a: "0" });
  const source = { projectRepo: repository.url, branch: "main", resyncFrequencySeconds: 3600 };
  await fleet.deploy(customer("acme", ["eu"]), stackSet("shop", source), stackSet("mail", source));
  const post = (body: string, headers: object, type = "application/json") =>
    fetch(`http://127.0.0.1:${httpPort}/webhooks/git`, {
      method: "POST",
      body,
      headers: { "content-type": type, ...headers },
    });

  const github = JSON.stringify({ ref: "refs/heads/main", repository: { clone_url: repository.url } }, null, 1);
  const form = new URLSearchParams({ payload: github }).toString();
  const pushes = [
    () => post(github, signed(github, "shared")),
    () => post(form, signed(form, "shared"), "application/x-www-form-urlencoded"),
    () => post(JSON.stringify({ project: { git_http_url: repository.url } }), { "x-gitlab-token": "shared" }),
  ];
  for (const [index, push] of pushes.entries()) {
    const { commit } = repository.commit({ a: String(index + 1) });
    assert.deepEqual(await (await push()).json(), { sets: ["mail", "shop"] });
    await eventually(async () =>
      assert.deepEqual(
        (await fleet.stacks()).map((stack) => stack.commit),
        [commit, commit],
      ),
    );
  }

  for (const headers of [{}, signed(github, "guess"), signed(`${github} `, "shared"), { "x-gitlab-token": "guess" }]) {
    assert.equal((await post(github, headers)).status, 401);
  }
  assert.equal((await post("{", signed("{", "shared"))).status, 400);
  assert.deepEqual(await (await post("{}", signed("{}", "shared"))).json(), { sets: [] });
});

it("a hub with no secret takes no push, not even one signed with an empty key", async (test) => {
  const httpPort = await reservePort();
  await TestFleet.start(test, redis.url, {}, { httpPort });
  const headers = { ...signed("{}", ""), "x-gitlab-token": "" };
  assert.equal(
    (await fetch(`http://127.0.0.1:${httpPort}/webhooks/git`, { method: "POST", body: "{}", headers })).status,
    401,
  );
});

it("a repository's URLs are known for one", () => {
  const urls = [
    "https://github.com/Acme/shop.git",
    "https://github.com/acme/shop/",
    "git@github.com:acme/shop.git",
    "ssh://git@github.com:22/acme/shop",
  ];
  assert.deepEqual(new Set(urls.map(repositoryOf)), new Set(["github.com/acme/shop"]));
  assert.notEqual(repositoryOf("https://github.com/acme/shop-two"), repositoryOf(urls[0]!));
});
