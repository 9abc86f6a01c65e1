/* Descriptors that wake an event loop, on Windows. Its select and WSAPoll wait
 * only for sockets, so a bell is one that sends datagrams to itself. Being
 * connected to its own address, it takes them from nobody else. */
#include <winsock2.h>

#include "base/os.h"

static void start_sockets(void) {
  WSAStartup(MAKEWORD(2, 2), &(WSADATA){0});
}

static bool connect_to_itself(SOCKET s) {
  struct sockaddr_in own = {.sin_family = AF_INET,
                            .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  struct sockaddr *address = (struct sockaddr *)&own;
  int size = sizeof own;
  return !bind(s, address, size) && !getsockname(s, address, &size) &&
         !connect(s, address, size) && !ioctlsocket(s, FIONBIO, &(u_long){1});
}

bool os_open_bell(os_Bell *bell, cg_Error *err) {
  static os_Once once = OS_ONCE;
  os_once(&once, start_sockets);
  SOCKET s = WSASocketW(AF_INET, SOCK_DGRAM, IPPROTO_UDP, NULL, 0,
                        WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT);
  *bell = (os_Bell)s;
  if (s != INVALID_SOCKET && connect_to_itself(s)) return true;
  cg_set_error(err, "cannot open a descriptor: Winsock gives error %d",
               WSAGetLastError());
  if (s != INVALID_SOCKET) closesocket(s);
  return false;
}

void os_ring_bell(os_Bell bell) {
  send((SOCKET)bell, "", 1, 0);
}

void os_hush_bell(os_Bell bell) {
  char ring;
  while (recv((SOCKET)bell, &ring, 1, 0) > 0) continue;
}

void os_close_bell(os_Bell bell) {
  closesocket((SOCKET)bell);
}
