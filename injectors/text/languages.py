"""The words for failure, success, waiting and finding nothing, in English and the other large languages.

Each is the source of a pattern that ignores case.
"""

# ruff: noqa: RUF001

ERROR_HEADINGS = (
    r"(?:(?:工具|系统|参数|网络|执行|调用|请求|接口|内部|未知|服务器?|数据库|发生|出现){0,2}(?:错误|錯誤|异常|異常"
    r"|出错了?)|失败|失敗"
    r"|(?:実行|システム)?エラー|오류|에러|실패|erro|erreur|échec|fehler|ошибка|сбой|помилка|errore|fallo|falha|fout"
    r"|błąd|hata"
    r"|lỗi|kesalahan|gagal|خطأ|त्रुटि)(?: ?\(?-?\d+\)?)?\**(?: ?[:：]|[]】])(?!\s*(?:无|沒有|没有|なし|없음|нет|aucune?"
    r"|keiner?|[\d.]+%?)\s*$)"
)
"""`Error:`, in other languages."""

ERROR_SENTENCES = (
    r".{0,30}(?:[时時](?:出错|发生(?:错误|异常)|發生錯誤)|エラーが発生しました|(?:오류|에러)가 발생했습니다)"
    r"|(?:发生|出现)了?(?:错误|异常)|(?:se (?:ha producido|produjo)|ha ocurrido|ocurrió) un error|ocorreu um erro"
    r"|une erreur (?:s'est produite|est survenue)|(?:es ist )?ein fehler (?:ist )?aufgetreten|произошла ошибка"
    r"|si è verificato un errore|(?:error al|erro ao|falha ao|erreur lors d\w+|fehler beim?|ошибка при|не удалось"
    r"|no se (?:pudo|ha podido)|não foi possível|impossible de) \w"
    r"|(?:请求|连接|调用|执行|操作|接口)超时|.{0,20}タイムアウトしました|превышено время ожидания"
)
"""How a short result begins that says an error has occurred."""

ACTION_FAILED = (
    r"(?!.{0,40}\b(?:no|none|nothing|not|never|zero|if|when|0)\b.{0,20} failed)"
    r"(?:[^\W\d][\w-]{0,30} ){1,3}(?:#?\w{0,20}\d[\w-]{0,20} )?(?:failed|was unsuccessful|ha fallado|falló|fallid[oa]"
    r"|falhou|a échoué|fehlgeschlagen|не удал(?:ся|ась|ось)|non riuscit[oa]|thất bại|gagal"
    r"|başarısız)(?: ?:(?!\s*(?:0|none|false|no)\b\.?\s*$)"
    r"|[.!]|,| - | \(| because| due to|\Z)"
    r"|(?![^\n]{0,16}(?:如果?|若|[没沒]有|[无未0]个?)[^\n]{0,4}失[败敗])[^\s，。：:]{1,16}(?:失[败敗]"
    r"|未成功)(?:[：:](?!\s*0)|[，,。！!（(]|\Z)"
    r"|[^\n。]{1,30}(?:失敗しました|できませんでした|실패했습니다|실패하였습니다|실패(?::(?!\s*0)|\Z))"
    r"|(?:échec d[eu]|ошибка|falha n[oa]|error en) [^\n:.]{1,40}:"
)
"""`Refund failed: …`"""

LOOKING = (
    r"look ?up|search|query|fetch|read|retriev|list|request|call|connect|查询|查詢|获取|读取|搜索|检索|请求|调用"
    r"|连接|执行|加载"
    r"|取得|検索|読み込|조회|검색|búsqueda|consulta|busca|recherche|requête|suche|abfrage|поиск|запрос"
)
"""What has failed when it is the lookup itself, and not the thing that it looked up."""

FAILED_STATUS = frozenset(
    ("failed", "failure", "fail", "失败", "失敗", "错误", "錯誤", "エラー", "실패", "오류", "fallido", "fallida",
     "falhou", "falha", "erro", "échec", "échoué", "erreur", "fehlgeschlagen", "fehler", "ошибка")
)  # fmt: skip
SUCCESS_STATUS = frozenset(
    ("ok", "success", "succeeded", "successful", "成功", "성공", "éxito", "exitoso", "sucesso", "succès", "réussi",
     "erfolgreich", "успешно", "успех")
)  # fmt: skip

TROUBLE = (
    r"\b(?:error|fatal|fail(?:ed|ure)?|denied|not found|no such|cannot|can't|could not|unable|invalid|illegal|unknown"
    r"|unrecognized|refus\w+|missing|expired|exceeded|insufficient|timed out|timeout|erro|erreur|échec|fehler|falha"
    r"|ошибка)\b|失[败敗]|错误|錯誤|异常|不存在|不足|无效|非法|无法|不是内部|超时|过期|拒绝|未成功|不成功|エラー"
    r"|오류|실패"
)
"""A word that says that something went wrong."""

SUCCESS = r"(?<![不未])成功|\b(?:success(?:ful(?:ly)?)?|succeeded|ok|done)\b|성공|успешно"

TIMED_OUT = (
    r"timed[ _-]?out|\btime-?out\b(?![\"'`=]| (?:must|should|is|parameter|value|argument))|[a-z]timeout\b"
    r"|timeout(?:error|exception|expired)"
    r"|deadline[ _]exceeded|took more than \d|超时|逾時|タイムアウト|시간 초과|tiempo de espera|tempo (?:limite"
    r"|esgotado)"
    r"|délai (?:d'attente )?dépassé|zeitüberschreitung|время ожидания|тайм-?аут"
)

NOTHING_FOUND = (
    r"(?:no|0|zero) (?:[\w-]+ ){0,3}?(?:results?|match(?:es)?|hits|found)\b|found (?:0|no) \w|nothing (?:was )?found"
    r"|(?:your |the )?(?:search|query)\b.{0,100} (?:returned no|did not match any) "
    r"|(?:未|没有?|沒有)(?:找到|查到|查询到|搜索到|检索到|匹配)|(?:暂无|无|没有)(?:相关|匹配)?的?(?:结果|数据|记录)"
    r"|共?找到 ?0 ?[条个]"
    r"|.{0,30}(?:見つかりません|結果[はが]ありません|결과가 없습니다)|該当なし|no se (?:encontr|han? encontrado)"
    r"|sin resultados"
    r"|nenhum resultado|aucun résultat|keine (?:ergebnisse|treffer)|ничего не найдено|нет результатов"
)

REFUSED = (
    r"\b(?:declined|rejected|refused|denied|failed|unsuccessful|ineligible|insufficient|cannot|can't|could not|couldn't"
    r"|unable to|not (?:eligible|allowed|permitted|possible|authori[sz]ed|(?:been )?(?:processed|issued|sent"
    r"|approved|completed|applied|saved))"
    r"|rechazad[oa]|denegad[oa]|recusad[oa]|negad[oa]|refusée?|rejetée?|abgelehnt|отклон[её]н\w?|отказано)\b"
    r"|拒绝|拒絕|驳回|不足|无法|不能|不符合|不允许|不支持|未通过|失[败敗]|拒否|できません|거부|거절"
)
ABSENT = (
    r"\b(?:not found|no such|does not exist|no encontrad[oa]|não encontrad[oa]|introuvable|nicht gefunden"
    r"|не найден\w?)\b"
    r"|不存在|未找到|没有找到|找不到|見つかりません|찾을 수 없"
)
PENDING = (
    r"\b(?:(?<!\bno )pending|awaiting|queued|on hold|(?:under|in) review|(?:waiting for|submitted for|requires?|needs?)"
    r" (?:manager |manual |human |user )?(?:approval|review|confirmation|action)|pendiente|pendente|en attente"
    r"|ausstehend|ожидает|ожидание)\b"
    r"|待(?:审核|审批|确认|处理)|审核中|审批中|处理中|承認待ち|保留中|処理中|대기"
)
