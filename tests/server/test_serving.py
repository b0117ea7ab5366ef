def test_only_the_servers_own_names_are_answered(served):
    client = served.client(None)
    assert client.get("/health").json() == {"status": "ok"}
    assert client.get("/health", headers={"host": "localhost:1"}).status_code == 200
    refused = client.get("/health", headers={"host": "other.example"})
    assert (refused.status_code, refused.json()["title"]) == (400, "BadRequest")
    assert client.get("/nothing").json()["title"] == "NotFound"
