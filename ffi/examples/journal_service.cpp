// An epoll service that journals requests, and answers only when they are durable.
//
//     c++ -std=c++17 journal_service.cpp $(pkg-config --cflags --libs firmlog) -o journal_service
//     ./journal_service requests /tmp/journal.sock &
//     echo 'pay-812 pay order 812' | nc -NU /tmp/journal.sock
//
// A request is a line, and its first word is an id that the client chose. Its answer is "ok POSITION"
// (durable), "full" or "bad id". A client that got no answer sends the same line again: the log knows
// the id even after a crash, so the request is stored once and always gets the same position.
// Each client has one request under way at a time, and all clients share their syncs.
#include <signal.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <firmlog.hpp>
#include <iostream>
#include <map>
#include <system_error>

constexpr std::size_t max_request_bytes = 1 << 20;

static int must(int result, const char *action) {
    if (result < 0) throw std::system_error(errno, std::generic_category(), action);
    return result;
}

struct client {
    std::string input;                      // Its first line stays here until it is answered.
    std::optional<std::uint64_t> position;  // That line's, once it is submitted.
    bool readable = false;
    bool gone = false;
};

class service {
public:
    service(std::string dir, int listener, int signals)
        : dir_(std::move(dir)), log_(firm::log::open(dir_).value()), listener_(listener), signals_(signals) {
        for (int fd : {listener_, signals_, log_.fd().value()}) watch(fd);
    }

    void run() {
        for (;;) {
            epoll_event events[64];
            int count = epoll_wait(epoll_, events, 64, -1);
            // EINTR needs no signal: closing the log in reopen() can cause it.
            if (count < 0 && errno != EINTR) must(count, "epoll_wait");
            for (int i = 0; i < count; i++) {
                int fd = events[i].data.fd;
                if (fd == signals_) return (void)log_.close().value();
                note(fd);
            }
            while (!serve_all()) reopen();
        }
    }

private:
    void watch(int fd) {
        epoll_event event{EPOLLIN | EPOLLET, {}};
        event.data.fd = fd;
        must(epoll_ctl(epoll_, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
    }

    void note(int fd) {
        if (fd == listener_) {
            for (int peer; (peer = accept4(fd, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;) {
                clients_[peer] = {};
                watch(peer);
            }
        } else if (auto found = clients_.find(fd); found != clients_.end()) {
            found->second.readable = true;
        } else {
            // The log's descriptor is reset before looking, so that no commit goes unnoticed.
            std::uint64_t ignored;
            if (read(fd, &ignored, sizeof ignored) < 0 && errno != EAGAIN) must(-1, "read");
        }
    }

    // False if the log has stopped.
    bool serve_all() {
        for (auto next = clients_.begin(); next != clients_.end();) {
            auto &[fd, peer] = *next;
            if (!serve(fd, peer)) return false;
            if (peer.gone) close(fd);
            next = peer.gone ? clients_.erase(next) : std::next(next);
        }
        return true;
    }

    // Goes as far as it can without blocking. False if the log has stopped.
    bool serve(int fd, client &peer) {
        while (!peer.gone) {
            if (peer.position) {
                auto durable = log_.wait(*peer.position, firm::milliseconds(0));
                if (durable.status() == FIRMLOG_TIMEOUT) return true;
                if (durable.status() == FIRMLOG_OUTCOME_UNKNOWN) return stopped(durable.error());
                durable.value();
                answer(fd, peer, "ok " + std::to_string(*peer.position));
            } else if (auto end = peer.input.find('\n'); end != std::string::npos) {
                auto request = std::string_view(peer.input).substr(0, end), id = request.substr(0, request.find(' '));
                if (id.empty() || id.size() > FIRMLOG_MAX_ID_BYTES) {
                    answer(fd, peer, "bad id");
                    continue;
                }
                auto queued = log_.try_submit_batch_with({request}, firm::with_id(id));
                if (queued.status() == FIRMLOG_AGAIN) return true;
                if (queued.status() == FIRMLOG_STOPPED) return stopped(queued.error());
                if (queued.status() == FIRMLOG_NO_SPACE) answer(fd, peer, "full");  // The log runs on.
                else peer.position = queued->position;
            } else if (peer.readable) {
                receive(fd, peer);
            } else {
                break;
            }
        }
        return true;
    }

    static bool stopped(const firm::error &error) {
        std::cerr << "reopening: " << error.what() << '\n';
        return false;
    }

    // Every request in doubt is submitted again under its id, so one that did get in is not stored twice.
    // If the drive is beyond recovery, this throws and the service ends.
    void reopen() {
        (void)log_.close();  // It reports the same failure again.
        log_ = firm::log::open(dir_).value();
        watch(log_.fd().value());
        for (auto &[fd, peer] : clients_) peer.position.reset();
    }

    static void receive(int fd, client &peer) {
        char bytes[16384];
        ssize_t count = read(fd, bytes, sizeof bytes);
        if (count > 0) peer.input.append(bytes, count);
        else if (count < 0 && errno == EAGAIN) peer.readable = false;
        else peer.gone = true;
        if (peer.input.size() > max_request_bytes) peer.gone = true;
    }

    // A client that lets its answers pile up is dropped.
    static void answer(int fd, client &peer, std::string text) {
        text += '\n';
        peer.gone = send(fd, text.data(), text.size(), MSG_NOSIGNAL) != static_cast<ssize_t>(text.size());
        peer.input.erase(0, peer.input.find('\n') + 1);
        peer.position.reset();
    }

    std::string dir_;
    firm::log log_;
    int listener_, signals_, epoll_ = must(epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
    std::map<int, client> clients_;
};

static int listen_on(const std::string &path) {
    sockaddr_un address{AF_UNIX, {}};
    if (path.size() >= sizeof address.sun_path) throw std::length_error("the socket's path is too long");
    path.copy(address.sun_path, path.size());
    int listener = must(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "socket");
    must(bind(listener, reinterpret_cast<sockaddr *>(&address), sizeof address), "bind");
    must(listen(listener, SOMAXCONN), "listen");
    return listener;
}

int main(int argc, char **argv) try {
    if (argc != 3) {
        std::cerr << "usage: " << argv[0] << " LOG_FOLDER SOCKET\n";
        return 2;
    }
    sigset_t ending;
    sigemptyset(&ending);
    for (int signal : {SIGINT, SIGTERM}) sigaddset(&ending, signal);
    sigprocmask(SIG_BLOCK, &ending, nullptr);
    int signals = must(signalfd(-1, &ending, SFD_CLOEXEC), "signalfd");

    int listener = listen_on(argv[2]);
    std::unique_ptr<const char, int (*)(const char *)> remove_socket(argv[2], unlink);
    service journal(argv[1], listener, signals);
    std::cout << "listening" << std::endl;
    journal.run();
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
