#include "pipeline/report/report.h"

#include "api/api.h"
#include "api/destination.h"
#include "pipeline/run/run.h"

weir_status weir_report(const char *path, const char *output, FILE *stream, weir_summary **summary,
                        weir_error *err) {
    weir_path folder = weir_path_of("%s", path);
    weir_path_trim(&folder);
    weir_path inside = weir_path_of("%s/" WEIR_REPORT_FILE, folder.text);
    if (!output && !stream) output = inside.text;
    WEIR_TRY(weir_report_check(folder.text, err));
    if (output) WEIR_TRY(weir_destination_check(output, "*.htm?(l)", "a page", ".html", err));
    weir_destination to;
    weir_status status = weir_destination_open(&to, output, stream, err);
    if (status == WEIR_OK) status = weir_report_write(to.stream, folder.text, err);
    WEIR_TRY(weir_destination_close(&to, status, err));
    return weir_summary_make(summary, json_pack("{so}", "file", weir_json_text(output)), err);
}
