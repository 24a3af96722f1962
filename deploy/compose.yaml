# RuView's sensing server, Mosquitto and the bridge. First make a token:
#   docker compose run --rm bridge token create claude-code
#   docker compose up -d
#
# All three share one network namespace. The broker and the sensing server listen on its loopback
# only, so nothing can read them around the bridge's policy, and neither needs a password or TLS.
name: ruview

services:
  mosquitto:
    image: eclipse-mosquitto:2
    # With no config file, Mosquitto takes local clients only.
    command: [mosquitto, -p, "1883"]
    ports:
      - 5005:5005/udp # the nodes send here
      - 127.0.0.1:3100:3100 # MCP and the dashboard
    restart: unless-stopped

  sensing-server:
    image: ruvnet/wifi-densepose:v0.8.8-esp32
    environment:
      # Without these it hears only loopback, and so no node. Packets carry no password: narrow
      # the list to the nodes' addresses or, under Docker Desktop, to Docker's gateway.
      RUVIEW_UDP_BIND: 0.0.0.0
      RUVIEW_UDP_ALLOW: ${RUVIEW_UDP_ALLOW:-192.168.0.0/16,172.16.0.0/12,10.0.0.0/8}
    entrypoint: [/app/sensing-server]
    command:
      - --source=esp32 # `auto` makes people up whenever the nodes are silent
      - --bind-addr=127.0.0.1
      - --http-port=3000
      - --ws-port=3001
      - --mqtt
      - --mqtt-host=127.0.0.1
      - --mqtt-client-id=ruview
      - --no-edge-registry
    network_mode: service:mosquitto
    depends_on:
      mosquitto: { condition: service_started, restart: true }
    restart: unless-stopped

  bridge:
    build: { context: .., dockerfile: deploy/Dockerfile }
    environment:
      RUVIEW_SENSING_SERVER_URL: http://127.0.0.1:3000
      RUVIEW_MQTT_URL: mqtt://127.0.0.1:1883
      TZ: ${TZ:-UTC} # for night hours and local times, unless config.toml has time_zone
    volumes: [home:/data]
    network_mode: service:mosquitto
    depends_on:
      mosquitto: { condition: service_started, restart: true }
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    restart: unless-stopped

volumes:
  home:
