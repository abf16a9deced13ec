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
INSERT INTO "operations_locator" VALUES('7c1ebf07-3e9e-5c1b-9bc2-ca99566df344','d3566267cbd2447d4597a15178353f2a030e540d','store://local/clips/.locators/7c1ebf07-3e9e-5c1b-9bc2-ca99566df344-b39de85c',X'C274A0B287FCC31C7690BDCCCCA32A6D');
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
INSERT INTO "operations_operation" VALUES(1,'64fdc7d3-0e4c-45b0-9cbf-7fe014595dcc','','request.archive.export','1.0','','{"saga":1180591620717411303425,"price":0.10000000000000000001,"who":["Zo\u00eb","\u0000",{"deep":null}]}','','{}','00-d88dc530cbad0d33f3ae1f6b1d0c060a-ab9d339a5bf1147a-00','transfer','succeeded',14,0,0,3,100,'','',1.79827112175336623189e+09,NULL,1.79827112176089072221e+09,1.79827112655095219611e+09);
INSERT INTO "operations_operation" VALUES(2,'e9940b67-e849-4f87-b9ad-f70e49a9a8d4','','request.blob.metadata.create','1.0','','{"saga":1180591620717411303425,"price":0.10000000000000000001,"who":["Zo\u00eb","\u0000",{"deep":null}]}','','{}','00-6b0b15b4547b7162c5cb911c12e7f7da-a0b03ead70224eba-00','short','succeeded',1,0,0,2,100,'','',1.79827112741348290442e+09,NULL,1.7982711274239897728e+09,1.79827112747761845589e+09);
INSERT INTO "operations_operation" VALUES(3,'4649c9ec-1e9a-4ef6-89ba-01a8c00001ba','','request.mediaservices.locator.create','1.0','','{"saga":1180591620717411303425,"price":0.10000000000000000001,"who":["Zo\u00eb","\u0000",{"deep":null}]}','','{}','00-b01c2151bd51379040570027c5efe7a0-04107053292ae33a-00','transfer','succeeded',1,0,0,2,100,'','',1.79827112756636095045e+09,NULL,1.79827112757442140579e+09,1.79827112796186637877e+09);
INSERT INTO "operations_operation" VALUES(4,'queued','','request.encode.create','1.0','','{"saga":1180591620717411303425,"price":0.10000000000000000001,"who":["Zo\u00eb","\u0000",{"deep":null}]}','{"operationContext":{"saga":1180591620717411303425,"price":0.10000000000000000001,"who":["Zo\u00eb","\u0000",{"deep":null}]},"transformName":"H264SingleBitrateSD","inputs":[{"blobUri":"store://local/clips/clip.mp4"}],"outputContainer":"store://local/encodes"}','{}','00-5ec88f60cb0e2790ac1ee30b17704c2b-c0ac6e30a42965b6-00','encode','queued',0,0,0,2,0,'','',1.79827112822965574263e+09,1.79827112822965574263e+09,NULL,NULL);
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
INSERT INTO "operations_response" VALUES(1,1,'response.acknowledge','{"eventType":"request.archive.export"}',1.79827112175534415241e+09);
INSERT INTO "operations_response" VALUES(1,2,'response.archive.export.scheduled','{}',1.79827112178904318807e+09);
INSERT INTO "operations_response" VALUES(1,3,'response.archive.export.success','{"blobUri":"store://local/clips/clip.mp4","gaps":[{"from":"2026-12-26T07:45:21.751586Z","to":"2026-12-26T07:45:22.017085Z"}],"omittedGaps":0,"unreachableStreamers":[]}',1.79827112655095219611e+09);
INSERT INTO "operations_response" VALUES(2,1,'response.acknowledge','{"eventType":"request.blob.metadata.create"}',1798271127.41411);
INSERT INTO "operations_response" VALUES(2,2,'response.blob.metadata.success','{"blobUri":"store://local/clips/clip.mp4","blobMetadata":{"match":"final"}}',1.79827112747761845589e+09);
INSERT INTO "operations_response" VALUES(3,1,'response.acknowledge','{"eventType":"request.mediaservices.locator.create"}',1.79827112756737542151e+09);
INSERT INTO "operations_response" VALUES(3,2,'response.mediaservices.locator.create.success','{"locatorName":"7c1ebf07-3e9e-5c1b-9bc2-ca99566df344","hlsUri":"http://127.0.0.1:18848/media/d3566267cbd2447d4597a15178353f2a030e540d/master.m3u8","dashUri":null}',1.79827112796186637877e+09);
INSERT INTO "operations_response" VALUES(4,1,'response.acknowledge','{"eventType":"request.encode.create"}',1.79827112823078894615e+09);
INSERT INTO "operations_response" VALUES(4,2,'response.encode.dispatched','{}',1.79827112823078894615e+09);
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
