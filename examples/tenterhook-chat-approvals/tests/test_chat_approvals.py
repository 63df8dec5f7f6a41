import threading

from mock_chat import mock_chat


def guarded(hooktester, webhook, allow_errors=False, **more):
    settings = {"permissions": {"ask": ["make *"]}, "chat-approvals": {"webhook": webhook, **more}}
    return hooktester("permissions", "chat-approvals", settings=settings, allow_errors=allow_errors)


def test_the_chat_is_told_why_and_its_answer_counts(hooktester):
    with mock_chat(lambda question: "make docs" in question["reason"]) as webhook:
        tester = guarded(hooktester, webhook)
        tester.bash("make docs", expect="allow")
        assert tester.bash("make clean").reason == "on-call refused this in chat."


def test_silence_leaves_the_question_to_the_person(hooktester):
    over = threading.Event()
    with mock_chat(lambda question: over.wait()) as webhook:
        try:
            guarded(hooktester, webhook, wait_seconds=0.1).bash("make docs", expect="ask")
        finally:
            over.set()


def test_a_broken_webhook_approves_nothing(hooktester):
    with mock_chat(lambda question: 1 / 0) as webhook:
        guarded(hooktester, webhook, allow_errors=True).bash("make docs", expect="block")
