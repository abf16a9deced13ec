// Every page, by the first part of its address. A page has:
//   title          a text, for a page that takes no name
//   section        the page in the menu under which it stands; without one, it is in the menu itself
//   needs          a route that the caller must be allowed, besides that of `main`, or the page is not offered
//   reads(screen)  the API routes to poll, by key. The page is drawn once `main` has answered
//   view(screen)   its elements, from `screen.data`, which holds the answers by the same keys

import { addStream, addStreamer } from "./add.js";
import alerts from "./alerts.js";
import audit from "./audit.js";
import fleet from "./fleet.js";
import importPage from "./import.js";
import operation from "./operation.js";
import operations from "./operations.js";
import stream from "./stream.js";
import streamer from "./streamer.js";
import streams from "./streams.js";
import unmet from "./unmet.js";
import uptime from "./uptime.js";
import wall from "./wall.js";

export const PAGES = new Map(Object.entries({ fleet, streams, wall, unmet, operations, stream, streamer, operation }));
PAGES.set("alerts", alerts).set("uptime", uptime).set("audit", audit);
PAGES.set("add-stream", addStream).set("add-streamer", addStreamer).set("import", importPage);
