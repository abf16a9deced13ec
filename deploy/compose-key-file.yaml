# Encrypts stored secrets: add `--file deploy/compose-key-file.yaml` after compose.yaml. KEY_FOLDER is a folder with the
# file headend.keys, which user 10001 can read. The folder is mounted, since a rotation replaces the file.

x-with-key-file: &with-key-file
  environment:
    HEADEND_KEY_FILE: /etc/headend/keys/headend.keys
  volumes:
    - type: bind
      source: ${KEY_FOLDER:?set it to the folder that holds headend.keys}
      target: /etc/headend/keys
      read_only: true

services:
  inventory: *with-key-file
  renderer: *with-key-file
  operations: *with-key-file
