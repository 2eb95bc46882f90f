"""Verifies a DSSE envelope with securesystemslib, and prints its payload.

Usage: verify_dsse.py ENVELOPE JWKS
"""

import base64
import json
import sys
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import ec
from securesystemslib.dsse import Envelope
from securesystemslib.signer import SSlibKey

envelope = Envelope.from_dict(json.loads(Path(sys.argv[1]).read_bytes()))
[jwk] = json.loads(Path(sys.argv[2]).read_bytes())["keys"]
point = b"\x04" + b"".join(base64.urlsafe_b64decode(jwk[name] + "=") for name in "xy")
key = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), point)
envelope.verify([SSlibKey.from_crypto(key, keyid=jwk["kid"])], threshold=1)
assert envelope.payload_type == "application/vnd.in-toto+json"
print(envelope.payload.decode())
