// SPDX-License-Identifier: GPL-2.0
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

/** Counts votes in an executor. Its argument is the port. */
public class Ballots {
    static final byte[] DONE = "done\n".getBytes();
    static final Map<String, Integer> counts = new ConcurrentHashMap<>();
    static final ExecutorService pool = Executors.newFixedThreadPool(8);

    static void countVote(String choice, OutputStream out) {
        counts.merge(choice, 1, Integer::sum);
        try {
            out.write(DONE);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    static void resetCounts() {
        counts.clear();
    }

    static void readVotes(Socket socket) {
        try (socket) {
            BufferedReader in = new BufferedReader(new InputStreamReader(socket.getInputStream()));
            OutputStream out = socket.getOutputStream();
            in.lines().forEach(choice -> pool.execute(() -> countVote(choice, out)));
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    public static void main(String[] args) throws IOException {
        Executors.newSingleThreadScheduledExecutor()
                .scheduleAtFixedRate(Ballots::resetCounts, 0, 500, TimeUnit.MILLISECONDS);
        try (ServerSocket listener =
                new ServerSocket(Integer.parseInt(args[0]), 50, InetAddress.getLoopbackAddress())) {
            for (;;) {
                Socket socket = listener.accept();
                new Thread(() -> readVotes(socket)).start();
            }
        }
    }
}
