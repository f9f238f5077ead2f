// Where the reader is. All of it is in the address, so that a link and the Back button both work.

/** @import {Cluster} from "./data.js" */

/** @type {() => URLSearchParams} */
export const place = () => new URLSearchParams(location.hash.slice(1));

/** @type {(parts: Record<string, string>, cluster?: Cluster) => string} */
export const link = (parts, cluster) =>
  `#${new URLSearchParams(cluster?.context ? { ...parts, cluster: cluster.context } : parts)}`;

/** This place, with one part set or, if the value is empty, taken out.
 * @type {(name: string, value: string) => string} */
export function changed(name, value) {
  const parts = place();
  if (value) parts.set(name, value);
  else parts.delete(name);
  return `#${parts}`;
}
