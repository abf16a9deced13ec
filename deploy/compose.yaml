# A whole cluster on one machine, to try and to develop against. It has no TLS and no tokens, so every port is
# published on loopback only.
name: headend

x-headend: &headend
  image: headend
  pull_policy: never
  init: true
  restart: unless-stopped
  stop_grace_period: 35s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-backends: &backends
  HEADEND_KAFKA: kafka:9092
  HEADEND_DATABASE: postgresql://headend:headend@postgres/headend

x-server-environment: &server-environment
  <<: *backends
  HEADEND_INSECURE: "true"
  HEADEND_LISTEN: 0.0.0.0:7400
  HEADEND_HTTP: 0.0.0.0:7480
  HEADEND_SERVER: inventory:7400
  HEADEND_PLACEMENT: placement:7400
  HEADEND_RENDERER: renderer:7400
  HEADEND_OPERATIONS: operations:7400

x-server: &server
  <<: *headend
  environment: *server-environment
  depends_on:
    migrate: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:7480/healthz')"]
    interval: 5s
    start_period: 2m

x-streamer: &streamer
  <<: *headend
  environment:
    HEADEND_SERVER: inventory:7400
    HEADEND_RENDERER: renderer:7400
    HEADEND_HOST: 0.0.0.0
    HEADEND_ARCHIVE: /archive
  depends_on:
    inventory: {condition: service_healthy}
    renderer: {condition: service_healthy}

services:
  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    volumes: ["kafka:/var/lib/kafka/data"]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: headend
      POSTGRES_PASSWORD: headend
    volumes: ["postgres:/var/lib/postgresql/data"]

  migrate:
    <<: *headend
    build: {context: .., dockerfile: deploy/Dockerfile}
    restart: "no"
    command: [migrate, --timeout, 3m]
    environment: *backends
    depends_on: [kafka, postgres]

  inventory:
    <<: *server
    command: [serve, inventory]
    ports: ["127.0.0.1:7400:7400"]

  placement:
    <<: *server
    command: [serve, placement]
    ports: ["127.0.0.1:7401:7400"]

  renderer:
    <<: *server
    command: [serve, renderer]
    ports: ["127.0.0.1:7402:7400"]

  operations:
    <<: *server
    command: [serve, operations, --public-url, "http://127.0.0.1:7483"]
    ports: ["127.0.0.1:7403:7400", "127.0.0.1:7483:7480"]
    volumes: ["store:/data/store"]

  console:
    <<: *server
    command: [serve, console]
    ports: ["127.0.0.1:7480:7480"]

  streamer-a:
    <<: *streamer
    command: [agent, --name, a, --advertise, streamer-a]
    ports: ["127.0.0.1:8554-8556:8554-8556"]
    volumes: ["a-data:/data", "a-archive:/archive"]

  streamer-b:
    <<: *streamer
    command: [agent, --name, b, --advertise, streamer-b, --base-port, "8564"]
    # The same numbers inside and out, since viewers are sent to the ports that the agent reports.
    ports: ["127.0.0.1:8564-8566:8564-8566"]
    volumes: ["b-data:/data", "b-archive:/archive"]

volumes:
  kafka:
  postgres:
  store:
  a-data:
  a-archive:
  b-data:
  b-archive:
