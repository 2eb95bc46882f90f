#!/bin/sh
# The agent that the conformance kit calls. The kit says what it wants by the prefix of a message's id.
cat >/dev/null
say() { printf '{"text": "%s"}\n' "$1"; }
ask() { echo '{"question": "What next?"}'; }
cd "$HOPGATE_OUTPUT" || exit

case $HOPGATE_MESSAGE_ID in
tck-artifact-text*) say "Generated text content" ;;
tck-artifact-file-url*) echo https://example.com/output.txt >output.txt.url ;;
tck-artifact-file* | tck-stream-artifact-file*) echo "Generated file content" >output.txt ;;
tck-artifact-data*) echo '{"key": "value", "count": 42}' >result.data.json ;;
tck-message-response*) printf "Direct message response" >answer.message ;;
tck-reject-task*) echo '{"error": "rejected"}' ;;
tck-stream-artifact-text*) say "Streamed text content" ;;
tck-stream-artifact-chunked*) say "chunk-1 " && sleep 1 && say chunk-2 ;;
test-resubscribe-message-id*) sleep 4 && say "Hello from TCK" ;;
tck-input-required*) ask ;;
tck-*) say "Hello from TCK" ;;
# The 0.3 kit goes on to continue or cancel the tasks that it starts.
*) ask ;;
esac
