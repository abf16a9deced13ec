PRAGMA application_id = 0;
PRAGMA user_version = 0;
BEGIN TRANSACTION;
CREATE TABLE operations_locator (
	name TEXT NOT NULL, 
	token TEXT NOT NULL, 
	folder TEXT NOT NULL, 
	"key" BLOB NOT NULL, 
	PRIMARY KEY (name), 
	CONSTRAINT operations_locator_token UNIQUE (token)
);
INSERT INTO "operations_locator" VALUES('6388019e-b1b0-522d-9d3c-78389fa76bce','2a2d069073ff0bac4f1e1a208a78b4b2d933f43a','store://local/clips/.locators/6388019e-b1b0-522d-9d3c-78389fa76bce-7ce83a5f',X'A5F41EA0C01A0C5851F7DD0B9AEE5903');
CREATE TABLE operations_operation (
	number INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	source TEXT NOT NULL, 
	event_type TEXT NOT NULL, 
	data_version TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	context TEXT NOT NULL, 
	data TEXT NOT NULL, 
	notes TEXT NOT NULL, 
	traceparent TEXT NOT NULL, 
	lane TEXT NOT NULL, 
	state TEXT NOT NULL, 
	lease INTEGER NOT NULL, 
	setbacks INTEGER NOT NULL, 
	cancel_requested BOOLEAN NOT NULL, 
	sequence INTEGER NOT NULL, 
	percent INTEGER NOT NULL, 
	detail TEXT NOT NULL, 
	failure_code TEXT NOT NULL, 
	create_time DOUBLE NOT NULL, 
	due_time DOUBLE, 
	start_time DOUBLE, 
	end_time DOUBLE, 
	PRIMARY KEY (number), 
	CONSTRAINT operations_operation_request UNIQUE (id, source)
);
INSERT INTO "operations_operation" VALUES(1,'7ae9f22c-2c96-4ec6-ab48-634d3d2c5114','','request.archive.export','1.0','','{"saga":1180591620717411303425,"price":0.10000000000000000001,"who":["Zo\u00eb","\u0000",{"deep":null}]}','','{}','00-a32234f12a3fa21581853c085f965745-3e8c9a3b3cb106ea-00','transfer','succeeded',15,0,0,3,100,'','',1.79827115298937511437e+09,NULL,1.79827115299695968623e+09,1.79827115793676877014e+09);
INSERT INTO "operations_operation" VALUES(2,'51ec65bf-963d-405b-ad29-ce573028ce6b','','request.blob.metadata.create','1.0','','{"saga":1180591620717411303425,"price":0.10000000000000000001,"who":["Zo\u00eb","\u0000",{"deep":null}]}','','{}','00-de4529138e971c960a5932631c9ea15c-b6cb1075f6c045fb-00','short','succeeded',1,0,0,2,100,'','',1.79827115844756245614e+09,NULL,1.79827115845303964615e+09,1.79827115845790386195e+09);
INSERT INTO "operations_operation" VALUES(3,'ee31658f-3fc3-40e2-8080-1ae6e1e99760','','request.mediaservices.locator.create','1.0','','{"saga":1180591620717411303425,"price":0.10000000000000000001,"who":["Zo\u00eb","\u0000",{"deep":null}]}','','{}','00-2e723c078770f461e296dab57505b29e-14fc655209cc81f4-00','transfer','succeeded',1,0,0,2,100,'','',1.7982711584990077019e+09,NULL,1.7982711585040111542e+09,1.7982711586455528736e+09);
INSERT INTO "operations_operation" VALUES(4,'queued','','request.encode.create','1.0','','{"saga":1180591620717411303425,"price":0.10000000000000000001,"who":["Zo\u00eb","\u0000",{"deep":null}]}','{"operationContext":{"saga":1180591620717411303425,"price":0.10000000000000000001,"who":["Zo\u00eb","\u0000",{"deep":null}]},"transformName":"H264SingleBitrateSD","inputs":[{"blobUri":"store://local/clips/clip.mp4"}],"outputContainer":"store://local/encodes"}','{}','00-34a91bb01664cb7f2e7422a96392d718-99262bed3d7f694b-00','encode','queued',0,0,0,2,0,'','',1.79827115880216789243e+09,1.79827115880216789243e+09,NULL,NULL);
CREATE TABLE operations_outbox (
	number INTEGER NOT NULL, 
	topic TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	value BLOB NOT NULL, 
	headers TEXT NOT NULL, 
	batch TEXT NOT NULL, 
	PRIMARY KEY (number)
);
CREATE TABLE operations_push (
	operation BIGINT NOT NULL, 
	webhook TEXT NOT NULL, 
	sequence INTEGER NOT NULL, 
	tries INTEGER NOT NULL, 
	due_time DOUBLE NOT NULL, 
	PRIMARY KEY (operation, webhook)
);
CREATE TABLE operations_response (
	operation BIGINT NOT NULL, 
	sequence INTEGER NOT NULL, 
	event_type TEXT NOT NULL, 
	data TEXT NOT NULL, 
	create_time DOUBLE NOT NULL, 
	PRIMARY KEY (operation, sequence)
);
INSERT INTO "operations_response" VALUES(1,1,'response.acknowledge','{"eventType":"request.archive.export"}',1.79827115299155950549e+09);
INSERT INTO "operations_response" VALUES(1,2,'response.archive.export.scheduled','{}',1.79827115301299405095e+09);
INSERT INTO "operations_response" VALUES(1,3,'response.archive.export.success','{"blobUri":"store://local/clips/clip.mp4","gaps":[],"omittedGaps":0,"unreachableStreamers":[]}',1.79827115793676877014e+09);
INSERT INTO "operations_response" VALUES(2,1,'response.acknowledge','{"eventType":"request.blob.metadata.create"}',1.79827115844816470139e+09);
INSERT INTO "operations_response" VALUES(2,2,'response.blob.metadata.success','{"blobUri":"store://local/clips/clip.mp4","blobMetadata":{"match":"final"}}',1.79827115845790386195e+09);
INSERT INTO "operations_response" VALUES(3,1,'response.acknowledge','{"eventType":"request.mediaservices.locator.create"}',1.79827115849950289723e+09);
INSERT INTO "operations_response" VALUES(3,2,'response.mediaservices.locator.create.success','{"locatorName":"6388019e-b1b0-522d-9d3c-78389fa76bce","hlsUri":"http://127.0.0.1:16708/media/2a2d069073ff0bac4f1e1a208a78b4b2d933f43a/master.m3u8","dashUri":null}',1.7982711586455528736e+09);
INSERT INTO "operations_response" VALUES(4,1,'response.acknowledge','{"eventType":"request.encode.create"}',1.79827115880290460585e+09);
INSERT INTO "operations_response" VALUES(4,2,'response.encode.dispatched','{}',1.79827115880290460585e+09);
CREATE TABLE operations_schema (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT operations_schema_pkc PRIMARY KEY (version_num)
);
INSERT INTO "operations_schema" VALUES('1');
CREATE TABLE operations_webhook (
	name TEXT NOT NULL, 
	url TEXT NOT NULL, 
	form TEXT NOT NULL, 
	secret TEXT NOT NULL, 
	dead_letters INTEGER NOT NULL, 
	last_error TEXT NOT NULL, 
	PRIMARY KEY (name)
);
CREATE INDEX operations_operation_due ON operations_operation (lane, due_time);
CREATE INDEX operations_operation_state ON operations_operation (state, number);
CREATE INDEX operations_operation_end ON operations_operation (end_time);
CREATE INDEX operations_outbox_topic ON operations_outbox (topic, number);
CREATE INDEX operations_push_due ON operations_push (webhook, due_time);
COMMIT;
