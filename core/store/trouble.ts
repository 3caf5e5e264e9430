import type { Link } from "./link.js";
import type { Notices } from "./notices.js";

/** How long Redis may be away before it counts as trouble. A server on this machine restarts sooner. */
const AWAY_SECONDS = { socket: 10, network: 60 };

/** Calls back when a worker finds Redis full, and when Redis stays away: one whose disk is full may simply exit. */
export function watchTrouble(link: Link, notices: Notices, run: string, listener: (message: string) => void) {
  const subscription = notices.listen(link.channels.trouble, (message) => {
    const [, about, text] = /^(\S+) (.*)$/s.exec(message ?? "") ?? [];
    if (text && (about === run || about === "*")) listener(text);
  });

  const { shown, options } = link.address;
  const seconds = options.path ? AWAY_SECONDS.socket : AWAY_SECONDS.network;
  const message = `Redis at ${shown} has not answered for ${seconds} seconds. Check that it is running and that its disk is not full.`;
  let timer: NodeJS.Timeout | undefined;
  const away = () => {
    timer ??= setTimeout(() => link.closed || listener(message), seconds * 1000).unref();
  };
  const back = () => {
    clearTimeout(timer);
    timer = undefined;
  };
  link.redis.on("close", away).on("ready", back);

  return (): void => {
    subscription.stop();
    link.redis.off("close", away).off("ready", back);
    back();
  };
}
