"""Explains an upstream's refusal of a signed request, which names no cause that its sender could act on."""

import httpx

from proxy.transport.client import RefusalError
from proxy.transport.relay import decoded, header, whole_body


async def with_signature_accepted(response: httpx.Response) -> httpx.Response:
    """The response, unless it says that the signature does not match. Raises RefusalError."""
    if response.status_code not in (401, 403):
        return response
    try:
        data = await whole_body(response)
    finally:
        await response.aclose()
    complaint = header(response, b"x-amzn-errortype").encode("latin-1") + decoded(response, data)
    if b"signature" in complaint.lower() and b"expired" not in complaint.lower():
        raise RefusalError(
            403,
            "signature_not_relayable",
            "the upstream refused the request's AWS signature. SigV4 covers the host, so a request that is signed for "
            "this proxy's address is not valid at the upstream's. Send a bearer key instead (for Bedrock, "
            "AWS_BEARER_TOKEN_BEDROCK), or sign behind agentbar",
        )
    return httpx.Response(response.status_code, headers=response.headers.raw, stream=httpx.ByteStream(data))
