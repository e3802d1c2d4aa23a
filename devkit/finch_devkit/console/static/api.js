export const STOPPED = "finch-agent dev is not answering. This page reconnects when it is back.";

export let session = ""; // It changes when `dev` is started again.

export async function request(path, options, ifStopped = STOPPED) {
  const stopped = () => Promise.reject(new Error(ifStopped));
  const response = await fetch(path, options).catch(stopped);
  const body = await response.json().catch(stopped);
  if (!response.ok) throw Object.assign(new Error(body.message), { status: response.status });
  return body;
}

export const post = (path, body = {}) => request(path, { method: "POST", body: JSON.stringify(body) });

export const upload = (file) =>
  request(`files?${new URLSearchParams({ name: file.name })}`, { method: "POST", body: file });

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Long-polls for ever. `restarted` tells that these items are all that a new `dev` has. */
export async function follow(onNews, onConnection) {
  let version = 0;
  let news;
  for (;;) {
    // After a failure it must not wait for news, or a `dev` that is back would still seem gone.
    const query = new URLSearchParams({ session, version, ...(!news && { now: 1 }) });
    news = await request(`feed?${query}`).catch(() => null);
    onConnection(Boolean(news));
    if (news) {
      const restarted = news.session !== session;
      ({ session, version } = news);
      onNews(news, restarted);
    }
    await pause(news ? 40 : 1000);
    // A browser opens six connections to a host, and forgotten tabs must not hold them all.
    if (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
  }
}
