/* Windows' own header, and what the files of this folder share: the system
 * takes text in UTF-16, and reports failures with codes of its own. */
#ifndef CG_OS_SYSTEM_H
#define CG_OS_SYSTEM_H

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include "base/os/native.h"

/* The room that the longest path needs once it has its prefix. */
typedef wchar_t win_Path[NATIVE_PATH + 8];

/* Gives the full form of a path, which is free of the limit of 260 characters.
 * A failure sets errno. */
bool win_path(win_Path wide, const char *path);

/* The first converts to UTF-16, and the second to UTF-8. They give false if the
 * text does not fit. */
bool win_widen(wchar_t *wide, int room, const char *text);
bool win_narrow(char *text, int room, const wchar_t *wide);

/* Converts a text of any length to UTF-8, to be freed with free, or gives NULL.
 */
char *win_narrow_copy(const wchar_t *wide);

/* Sets errno from the system's last error, and gives false. */
bool win_fail(void);

/* Opens a file, which other programs may meanwhile read, write or rename. The
 * arguments after the path are CreateFile's. A failure gives NULL, and sets
 * errno. */
HANDLE win_open(const char *path, DWORD access, SECURITY_DESCRIPTOR *security,
                DWORD creation, DWORD flags);

/* The first hands a file over to a descriptor, and gives -1 for NULL. The
 * second gives a descriptor's file. */
int win_descriptor(HANDLE file);
HANDLE win_handle(int fd);

#endif
