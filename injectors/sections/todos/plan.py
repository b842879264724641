"""A plan, and the changes that can be made to it."""

from collections.abc import Iterable

from msgspec import Struct

from injectors.facts import PlanEntry, Status
from injectors.text import excerpt

MAX_ITEMS = 500
CONTENT_CHARS = 200
_NOTE_CHARS = 500
# After a new request, a plan that is not updated for this many steps counts as abandoned.
_STEPS_TO_TAKE_UP = 5
_IDLE_CALLS = 20  # A model that calls in parallel gets far past its plan in a few steps.
CLOSED: tuple[Status, ...] = ("completed", "cancelled")

_SYNONYMS: dict[Status, str] = {
    "pending": "pending todo to_do open not_started new queued waiting planned blocked",
    "in_progress": "in_progress inprogress doing active started running working current ongoing wip",
    "completed": "completed complete done finished closed resolved success succeeded",
    "cancelled": "cancelled canceled skipped dropped abandoned obsolete wont_do deleted removed",
}
# Chinese, Japanese and Korean; Spanish, Portuguese, French, German and Italian; Russian, Arabic, Hindi and the rest.
_TRANSLATIONS: dict[Status, str] = {
    "pending": "待办 待辦 待处理 待處理 未开始 未開始 未完成 待完成 待开始 待执行 等待 等待中 未着手 未完了 保留 대기 "
    "대기_중 대기중 미완료 할_일 pendiente por_hacer pendente a_fazer à_faire en_attente offen ausstehend da_fare "
    "in_attesa ожидает в_ожидании не_начато قيد_الانتظار लंबित tertunda bekliyor beklemede chưa_làm ⬜ ☐",
    "in_progress": "进行中 進行中 处理中 處理中 执行中 執行中 正在进行 正在处理 作業中 対応中 実行中 진행_중 진행중 "
    "en_progreso en_curso en_proceso em_andamento em_progresso en_cours in_bearbeitung in_arbeit in_corso в_работе "
    "в_процессе выполняется قيد_التنفيذ प्रगति_में sedang_berjalan devam_ediyor đang_làm đang_thực_hiện 🔄",
    "completed": "已完成 完成 已办 已解决 已结束 完毕 完了 完了済み 済 済み 완료 완료됨 completado completada hecho "
    "hecha terminado terminada finalizado finalizada concluído concluída concluido feito terminé terminée fait "
    "erledigt abgeschlossen fertig completato completata fatto выполнено выполнена завершено завершена готово "
    "сделано مكتمل تم पूर्ण पूरा selesai tamamlandı hoàn_thành ✅ ✓ ✔",  # noqa: RUF001
    "cancelled": "已取消 取消 已跳过 跳过 已放弃 キャンセル 中止 スキップ 취소 취소됨 cancelado cancelada omitido "
    "annulé annulée abgebrochen storniert annullato отменено отменена пропущено ملغى रद्द dibatalkan iptal đã_hủy",
}
_STATUSES = {
    word: status for table in (_SYNONYMS, _TRANSLATIONS) for status, words in table.items() for word in words.split()
}


def status_of(word: object) -> Status | None:
    if isinstance(word, bool):
        return "completed" if word else "pending"
    return _STATUSES.get(str(word).strip().lower().replace("-", "_").replace(" ", "_"))


class Item(Struct, omit_defaults=True):
    id: str
    content: str
    status: Status = "pending"
    created_at: float | None = None
    updated_at: float | None = None
    calls: int = 0
    """Calls answered while it was in progress."""
    last_failed: bool = False
    found_nothing: int = 0
    """How many of its last calls, in a row, were searches without hits."""
    closed_after_failure: bool = False
    note: str = ""
    """The result or the reason with which it was closed."""
    attempts: int = 0
    """Turns that came to nothing, since the last that went well."""
    attempt_weight: int = 0
    """Whether those turns looked, edited or acted."""
    last_result: str = ""
    """How the last of them ended."""

    def forget_attempts(self) -> None:
        self.attempts, self.attempt_weight, self.last_result = 0, 0, ""


class Plan(Struct, omit_defaults=True):
    items: list[Item] = []
    updated_step: int = 0
    last_call_failed: bool = False
    retired: bool = False
    """Finished, and the user has spoken since."""
    written_by_app_at: float | None = None
    kept_by_client: bool = False
    """The client's own tool keeps it, so it is this thread's alone."""
    passed_over_at: int = 0
    """The step of the user's first new request since the client's tool last updated it."""
    missed_this_turn: bool = False
    calls_since_update: int = 0
    due_at: int = 0
    """The step at which the model last closed an item and began none, or lost the plan to a compaction."""
    recalled_at: int = 0
    listed_at: int = 0
    """The step at which the model last wrote out the plan, or added to it."""
    is_written_by_item: bool = False
    """That was by a call that adds one item, so more may follow."""
    is_from_outset: bool = False
    """The model began it before it had looked at anything."""
    is_delegated: bool = False
    """A sub-agent has worked since the last update. It may have done items, and even closed them."""
    begun: str = ""
    """The id of the item that the last call has begun without naming it."""

    @property
    def current(self) -> list[Item]:
        return [item for item in self.items if item.status == "in_progress"]

    @property
    def finished(self) -> bool:
        return bool(self.items) and all(item.status in CLOSED for item in self.items)

    def is_under_way(self, step: int) -> bool:
        """It has open items, and has not been left behind for a newer request."""
        is_left_behind = self.passed_over_at and step - self.passed_over_at > _STEPS_TO_TAKE_UP
        return bool(self.items) and not self.finished and not is_left_behind

    def may_lag(self, step: int, stale_after: int) -> bool:
        """A client's open plan is probably out of date. A plan that we keep is always shown: it is the only copy."""
        is_idle = step - self.updated_step >= stale_after or self.calls_since_update >= max(_IDLE_CALLS, stale_after)
        return self.kept_by_client and not self.finished and (is_idle or bool(self.passed_over_at))

    def mark_updated(self, step: int, *, by_client: bool) -> None:
        self.updated_step, self.kept_by_client, self.is_delegated = step, by_client, False
        self.passed_over_at = self.calls_since_update = 0

    def find(self, item_id: str) -> Item | None:
        return next((item for item in self.items if item.id == item_id), None)

    def add(self, entry: PlanEntry, at: float | None) -> Item:
        item = Item(excerpt(entry.id, 40), excerpt(entry.content, CONTENT_CHARS), entry.status, at, at)
        self.items = [*self.items[1 - MAX_ITEMS :], item]
        return item

    def move(self, item: Item, status: Status, at: float | None) -> None:
        if status != item.status:
            # The last failure counts against an item that was never in progress only if no other item can own it.
            unattributed = not any(other.status == "in_progress" or other.closed_after_failure for other in self.items)
            failed = self.last_call_failed and (item.last_failed or unattributed)
            item.closed_after_failure = status == "completed" and failed
            item.status, item.updated_at, item.note = status, at, ""
            item.forget_attempts()

    def replace(self, entries: Iterable[PlanEntry], at: float | None) -> None:
        """An item that is still there, going by its words, keeps its times and its record."""
        known: dict[str, list[Item]] = {}
        for item in self.items:
            known.setdefault(item.content, []).append(item)
        items = []
        for entry in list(entries)[:MAX_ITEMS]:
            content, item_id = excerpt(entry.content, CONTENT_CHARS), excerpt(entry.id, 40)
            item = known[content].pop(0) if known.get(content) else Item(item_id, content, entry.status, at, at)
            item.id = item_id
            self.move(item, entry.status, at)
            item.note = excerpt(entry.note, _NOTE_CHARS) if entry.note and item.status in CLOSED else item.note
            items.append(item)
        self.items = items
